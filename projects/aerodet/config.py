"""Finding configs by path or name, and the settings that reach several places in one."""

import difflib
from pathlib import Path
from typing import Any

from mmengine.config import Config

from aerodet.compat.config_paths import CONFIG_DIR
from aerodet.errors import AerodetError
from aerodet.evaluation.protocols import get_protocol
from aerodet.images import require_network_size
from aerodet.trees import listed, walk

SETTINGS = (
    "data_root",
    "data_format",
    "classes",
    "protocols",
    "image_size",
    "tile",
    "batch_size",
    "epochs",
    "minutes",
)
_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
_SIZED_TRANSFORMS = ("FitImage", "MosaicAffine")


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIG_DIR.glob("[!_]*/*.py"))}


def find_config(name: str | Path) -> Path:
    """A file, else a shipped config by its name or by its path in the repository."""
    path = Path(name)
    if path.is_file():
        return path
    shipped = shipped_configs()
    found = shipped.get(path.name.removesuffix(".py"))
    if found and found.parent.parts[len(found.parts) - len(path.parts) :] == path.parent.parts:
        return found
    close = difflib.get_close_matches(path.stem, shipped, n=3)
    hint = f"Did you mean {' or '.join(close)}?" if close else "`aerodet configs` lists the shipped ones."
    raise AerodetError(f"{name}: no such config file or name. {hint}")


def read_config(name: str | Path, options: dict[str, Any] | None = None) -> Config:
    """The config with `options` (dotted keys) merged in and its settings not yet applied."""
    path = find_config(name)
    try:
        cfg = Config.fromfile(str(path))
        cfg.merge_from_dict(options or {})
    except Exception as error:  # a config is a program, and can fail in any way
        raise AerodetError(f"{path}: cannot load the config: {type(error).__name__}: {error}") from error
    if "model" not in cfg:
        raise AerodetError(f"{path}: the config has no `model`")
    return cfg


def load_config(name: str | Path, **options: Any) -> Config:
    """A complete MMEngine config, for instance `load_config("ptcdet_s_visdrone", image_size=960)`."""
    return apply_settings(read_config(name, options))


def datasets_of(cfg: Config) -> list[dict]:
    """The innermost data set of each loader."""
    loaders = [cfg.get(name) for name in _LOADERS]
    return [node for node in walk(loaders) if "pipeline" in node and "dataset" not in node]


def _positive(name: str, value: Any, kind: Any = int) -> Any:
    if isinstance(value, bool) or not isinstance(value, kind) or not 0 < value < float("inf"):
        raise AerodetError(f"{name} must be a positive {'whole ' * (kind is int)}number, not {value!r}")
    return value


def _set_classes(cfg: Config, classes: Any) -> None:
    names = (classes,) if isinstance(classes, str) else classes
    if not isinstance(names, list | tuple) or not names or len(set(names)) != len(names):
        raise AerodetError(f"classes must be a list of different names, not {classes!r}")
    for dataset in datasets_of(cfg):
        dataset["metainfo"] = {**(dataset.get("metainfo") or {}), "classes": tuple(map(str, names))}
    for node in walk(cfg.model):
        if "num_classes" in node:
            node["num_classes"] = len(names)


def _set_protocols(cfg: Config, protocols: Any) -> None:
    chosen = [get_protocol(name) for name in listed(protocols)]
    for node in walk([cfg.get("val_evaluator"), cfg.get("test_evaluator")]):
        if node.get("type") == "ProtocolMetric":
            node["protocols"] = tuple(protocol.name for protocol in chosen)
    for node in walk([cfg.model, cfg.get("tta_model")]):
        if "max_per_img" in node:
            node["max_per_img"] = max(node["max_per_img"], *(protocol.limit for protocol in chosen))


def _set_image_size(cfg: Config, size: Any) -> None:
    require_network_size("image_size", size)
    sized = [node for node in walk([cfg[key] for key in cfg]) if node.get("type") in _SIZED_TRANSFORMS]
    if not sized:
        raise AerodetError(f"image_size needs a pipeline with {' or '.join(_SIZED_TRANSFORMS)}")
    for node in sized:
        node["size"] = size


def _set_tile(cfg: Config, tile: Any) -> None:
    """Train on crops at the images' own resolution, and score by tiles. 0 means whole frames."""
    if tile:
        require_network_size("tile", tile)
        for node in walk(cfg.get("train_dataloader")):
            if node.get("type") == "MosaicAffine":
                node.update(size=tile, native=True)
    for key, loop in (("val_cfg", "ValLoop"), ("test_cfg", "TestLoop")):
        if cfg.get(key) is not None:
            cfg[key] = dict(type=f"Tiled{loop}", tile=tile) if tile else dict(type=loop)


def apply_settings(cfg: Config) -> Config:
    """Move each top-level setting to every place that it governs, in place.

    The settings are then cleared, so that a dumped config can be edited at any depth, and noted under
    `applied_settings`, from where a resumed run takes them.
    """
    given = {name: cfg[name] for name in SETTINGS if cfg.get(name) is not None}
    if "applied_settings" not in cfg:  # not built on ours: these names are that config's own variables
        return cfg
    if "data_root" in given:
        given["data_root"] = str(Path(str(given["data_root"])).expanduser().absolute())
        for dataset in datasets_of(cfg):
            dataset["data_root"] = given["data_root"]
    if "data_format" in given:
        for dataset in datasets_of(cfg):
            dataset["format"] = given["data_format"]
    if "protocols" in given:
        _set_protocols(cfg, given["protocols"])
    if "classes" in given:
        _set_classes(cfg, given["classes"])
    if "image_size" in given:
        _set_image_size(cfg, given["image_size"])
    if "tile" in given:
        _set_tile(cfg, given["tile"])
    if "batch_size" in given:
        cfg.train_dataloader.batch_size = _positive("batch_size", given["batch_size"])
    if "minutes" in given:
        cfg.train_cfg.minutes = _positive("minutes", given["minutes"], int | float)
        cfg.train_cfg.max_epochs = None
    if "epochs" in given:
        cfg.train_cfg.max_epochs = _positive("epochs", given["epochs"])
    cfg.applied_settings = {**cfg.applied_settings, **given}
    for name in given:
        cfg[name] = None
    return cfg
