"""A model from the config data in its checkpoint, without letting the file choose code to run.

MMEngine imports any dotted `type` that it does not know, MMCV evaluates the NMS type as Python, and one of
MMDetection's tracking parts evaluates an argument. So every type must be a registered detection part.
"""

import copy
from pathlib import Path
from typing import Any

import mmdet.registry
import mmengine.registry
import mmyolo.registry
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope

import aerodet.models  # noqa: F401
from aerodet.errors import AerodetError
from aerodet.trees import walk

_SCOPES = {"mmyolo": mmyolo.registry, "mmdet": mmdet.registry, "mmengine": mmengine.registry}
_PLAIN_NAMES = ("nms", "soft_nms")
_MMDET_PARTS = (
    *("backbones", "necks", "dense_heads", "roi_heads", "detectors", "layers", "losses", "data_preprocessors"),
    *(f"task_modules.{name}" for name in ("assigners", "coders", "prior_generators", "samplers")),
)


def _is_detection_part(name: Any) -> bool:
    if not isinstance(name, str):
        return False
    scope, _, key = name.rpartition(".")
    registries = [_SCOPES[scope]] if scope in _SCOPES else [] if scope else _SCOPES.values()
    parts = [
        r.module_dict[key]
        for module in registries
        for r in (module.MODELS, module.TASK_UTILS)
        if key in r.module_dict
    ]
    allowed = tuple(f"mmdet.models.{package}." for package in _MMDET_PARTS)
    return bool(parts) and all(
        not p.__module__.startswith("mmdet.") or p.__module__.startswith(allowed) for p in parts
    )


def _check(model_cfg: dict, path: Path) -> None:
    for node in walk(model_cfg):
        node.pop("init_cfg", None)  # the weights come from the checkpoint, never from an address in it
        node.pop("pretrained", None)
    for node in walk(model_cfg):
        nms = node.get("nms")
        known = (
            "type" not in node or node["type"] in (*_PLAIN_NAMES, "RoIAlign") or _is_detection_part(node["type"])
        )
        if not known or node.get("_scope_", "mmyolo") not in _SCOPES:
            raise AerodetError(
                f"{path}: names {node.get('type')!r}, which is not a registered detection part. If it is a "
                "module of yours, pass the config that imports it with --config."
            )
        if nms is not None and (not isinstance(nms, dict) or nms.get("type", "nms") not in _PLAIN_NAMES):
            raise AerodetError(f"{path}: names an unknown kind of NMS")


def build_model(model_cfg: dict) -> Any:
    """From a config that the user chose."""
    with DefaultScope.overwrite_default_scope("mmyolo"):
        return mmyolo.registry.MODELS.build(ConfigDict(model_cfg))


def build_stored_model(model_cfg: dict, path: Path) -> Any:
    model_cfg = copy.deepcopy(model_cfg)
    _check(model_cfg, path)
    try:
        return build_model(model_cfg)
    except (KeyError, TypeError, ValueError, AssertionError) as error:
        raise AerodetError(f"{path}: cannot build the model that it describes: {error}") from error
