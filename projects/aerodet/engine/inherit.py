"""What a resumed run or a test takes from a checkpoint: plain settings only, never parts to build."""

from collections.abc import Iterable, Iterator
from typing import Any

from mmengine.config import Config

from aerodet.errors import AerodetError
from aerodet.weights.checkpoint import plain

_LENGTH = ("epochs", "minutes", "train_cfg.max_epochs", "train_cfg.minutes")
_DEEP_NAMES = dict(image_size="size", classes="metainfo", data_format="format")
_RECIPE = ("model.", "optim_wrapper.optimizer.", "train_cfg.schedule.", "train_dataloader.dataset.pipeline.")


def saved_settings(meta: dict, names: Iterable[str]) -> dict[str, Any]:
    saved = meta.get("config_data", {}).get("applied_settings", {})
    return {name: saved[name] for name in names if name in saved}


def inherit_settings(cfg: Config, settings: dict[str, Any], options: dict[str, Any]) -> None:
    """Each setting that was not given again, by its own name or by a deeper key that it would overwrite."""
    length_given = any(key in options or cfg.get(key) is not None for key in _LENGTH)
    endings = {key.rpartition(".")[2] for key in options}
    for name, value in settings.items():
        given = length_given if name in _LENGTH else not endings.isdisjoint((name, _DEEP_NAMES.get(name)))
        if cfg.get(name) is None and not given:
            cfg[name] = value


def _leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict | list | tuple):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(child, f"{key}{name}.")
    else:
        yield key, node


def require_same_recipe(cfg: Config, meta: dict, options: dict[str, Any], path: str) -> None:
    """A resumed run must not change its recipe just because an option was not repeated."""
    then, now = dict(_leaves(meta.get("config_data", {}))), dict(_leaves(plain(cfg.to_dict())))
    meant = ("model.test_cfg.", *(f"{key}." for key in options))
    for key in sorted(then.keys() | now.keys()) if then else ():
        sized = "image_size" in options and key.endswith(".size.")
        if key.startswith(_RECIPE) and not key.startswith(meant) and not sized and then.get(key) != now.get(key):
            raise AerodetError(
                f"{path}: was trained with {key[:-1]}={then.get(key)}, but the config has {now.get(key)}. "
                "Resume with the same config and options, or give the new value in --cfg-options."
            )
