"""Imports every module that registers a part."""

from aerodet import engine, models  # noqa: F401
from aerodet.datasets import collate, crops, dataset, sampler, transforms  # noqa: F401
from aerodet.evaluation import metric  # noqa: F401
