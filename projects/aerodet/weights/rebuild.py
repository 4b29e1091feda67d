"""A model from its config."""

import copy
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from mmyolo.registry import MODELS

import aerodet.models  # noqa: F401
from aerodet.errors import AerodetError
from aerodet.trees import walk


def build_model(model_cfg: dict) -> Any:
    """Return the model that `model_cfg` describes, with its weights not yet initialised."""
    with DefaultScope.overwrite_default_scope("mmyolo"):
        return MODELS.build(ConfigDict(model_cfg))


def without_starting_weights(model_cfg: dict) -> dict:
    """Return `model_cfg` for a model whose weights come from a checkpoint, and never from an address in it."""
    model_cfg = copy.deepcopy(model_cfg)
    for node in walk(model_cfg):
        node.pop("init_cfg", None)
        node.pop("pretrained", None)
    return model_cfg


def build_stored_model(model_cfg: dict, path: Path) -> Any:
    """Return the model for the checkpoint at `path`. `require_registered` must have passed `model_cfg`."""
    try:
        return build_model(without_starting_weights(model_cfg))
    except (KeyError, TypeError, ValueError, AssertionError) as error:
        raise AerodetError(f"{path}: cannot build the model that it describes: {error}") from error
