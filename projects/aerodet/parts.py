"""Imports every module that registers a part."""

from aerodet import models  # noqa: F401
from aerodet.datasets import collate, crops, dataset, sampler, transforms  # noqa: F401
from aerodet.engine import checkpoint_hook, ema, fine_tuning_rate, loop, muon, optim, progress, runner, tiled_loops  # noqa: F401
from aerodet.evaluation import metric  # noqa: F401
