"""Looking parts up by name without importing anything that a name points to, as MMEngine's own look-up would."""

import inspect
from functools import cache
from pathlib import Path
from typing import Any

import mmdet.registry
import mmengine.registry
import mmyolo.registry
from mmengine.registry import Registry

import aerodet.models  # noqa: F401
from aerodet.errors import AerodetError
from aerodet.trees import walk

_SCOPES = {"mmyolo": mmyolo.registry, "mmdet": mmdet.registry, "mmengine": mmengine.registry}
_LIBRARIES = ("aerodet", "mmyolo", "mmdet", "mmengine", "mmcv", "torch")
_NAMING_KEYS = ("type", "runner_type", "ema_type", "constructor")
_PLAIN_NAMES = ("nms", "soft_nms", "RoIAlign", "norm", "value", "Pretrained")  # which no registry holds
# One of MMDetection's tracking parts evaluates an argument, so of its models only these may be built.
_MMDET_MODELS = tuple(
    f"mmdet.models.{package}."
    for package in (
        *("backbones", "necks", "dense_heads", "roi_heads", "detectors", "layers", "losses", "test_time_augs"),
        "data_preprocessors",
        *(f"task_modules.{name}" for name in ("assigners", "coders", "prior_generators", "samplers")),
    )
)


@cache
def _registries(scope: str, models_only: bool) -> list[Registry]:
    module = _SCOPES[scope]
    if models_only:  # which are imported already; the others take a second more
        return [module.MODELS, module.TASK_UTILS]
    registries = [value for value in vars(module).values() if isinstance(value, Registry)]
    for registry in registries:
        if registry._locations:
            registry.import_from_location()
    return registries


def _parts(name: Any) -> list[Any]:
    """All that is registered under `name`, which may start with a scope."""
    scope, _, key = str(name).rpartition(".")
    scopes = [each for each in _SCOPES if each == scope or not scope]
    for models_only in (True, False):
        registries = [registry for each in scopes for registry in _registries(each, models_only)]
        if parts := [registry.module_dict[key] for registry in registries if key in registry.module_dict]:
            return parts
    return []


def _library(part: Any) -> str:
    return part.__module__.partition(".")[0]


def is_users_part(name: Any) -> bool:
    """Return whether the user's own code has registered a part of that name."""
    return any(_library(part) not in _LIBRARIES for part in _parts(name))


def acts_in_tests(hook: str) -> bool:
    """Return whether the hook of that name is the user's own, and has a method that a test calls."""
    methods = [f"{when}_test{step}" for when in ("before", "after") for step in ("", "_epoch", "_iter")]
    return any(
        _library(getattr(part, method)) not in _LIBRARIES
        for part in _parts(hook)
        for method in (*methods, "_before_epoch", "_after_epoch", "_before_iter", "_after_iter")
        if hasattr(part, method)
    )


def arguments_of(node: dict) -> list[str] | None:
    """Return the keyword arguments of the part that `node` configures, or None if it may take any."""
    names: list[str] = []
    parts = _parts(node["type"])
    for part in parts:
        if not inspect.isclass(part):
            return None
        for base in part.__mro__[:-1]:
            if "__init__" not in vars(base):
                continue
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            names += [
                each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            ]
            if all(each.kind != each.VAR_KEYWORD for each in parameters):
                break
            if _library(base) not in _LIBRARIES or base.__module__.startswith("torch.nn"):
                return None  # it need not hand the others on to its base
        else:
            if "ema_type" not in names:
                return None
            average = node.get("ema_type") or inspect.signature(part).parameters["ema_type"].default
            names += arguments_of(dict(type=average)) or []
    return names if parts else None


def _part_names(tree: Any) -> list[Any]:
    """The name of each part that a config, or options with dotted keys, would build."""
    values = (item for node in walk(tree) for item in node.items())
    return [value for key, value in values if str(key).rpartition(".")[2] in _NAMING_KEYS and value is not None]


def _is_safe(name: Any) -> bool:
    modules = [part.__module__ for part in _parts(name)] if isinstance(name, str) else []
    return bool(modules) and all(not m.startswith("mmdet.models.") or m.startswith(_MMDET_MODELS) for m in modules)


def require_registered(tree: Any, path: str | Path, trusted: Any = None) -> None:
    """Refuse config values from the file `path` that could make it choose code to run.

    MMEngine imports any `type` that it does not know, and MMCV evaluates the type of NMS as Python.

    Args:
        trusted: The user's own config and options. A part that they name too may be built.
    """
    for node in walk(tree):
        nms = node.get("nms")
        if nms is not None and (not isinstance(nms, dict) or nms.get("type", "nms") not in ("nms", "soft_nms")):
            raise AerodetError(f"{path}: names an unknown kind of NMS")
        if node.get("_scope_", "mmyolo") not in _SCOPES or node.get("default_scope", "mmyolo") not in _SCOPES:
            raise AerodetError(f"{path}: names a scope other than {', '.join(_SCOPES)}")
    allowed = [*_PLAIN_NAMES, *_part_names(trusted)]
    for name in _part_names(tree):
        if name not in allowed and not _is_safe(name):
            raise AerodetError(
                f"{path}: names {name!r}, which is not a registered detection part. If it is yours, "
                "name the module or file that defines it with --config."
            )
