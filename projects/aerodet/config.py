"""Finding configs by path or name, and the settings that reach several places in one."""

import difflib
import pprint
import re
from pathlib import Path
from typing import Any

from mmengine.config import Config

from aerodet.compat.config_paths import CONFIG_DIR, PACKAGES, config_folder
from aerodet.errors import AerodetError
from aerodet.evaluation.protocols import get_protocol
from aerodet.files import write_text
from aerodet.media.images import require_network_size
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
    "model_scale",
)
STUDY_KEYS = ("title", "note", "rows")
ROW_KEYS = ("label", "paper", "model_from")  # all other keys of a row override the config
ROW_NAME = r"\w[\w.+-]*"
_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
_SIZED_TRANSFORMS = ("FitImage", "MosaicAffine", "ObjectCrop")
SCALES = dict(n=(0.33, 0.25), s=(0.33, 0.5), m=(0.67, 0.75))  # of depth and width


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIG_DIR.glob("[!_]*/*.py"))}


def find_config(name: str | Path) -> Path:
    """A file, else a shipped config by its name or by its path in the repository; or `PACKAGE::PATH`."""
    package, _, relative = str(name).rpartition("::")
    path = config_folder(package) / relative if package in PACKAGES else Path(name)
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
    """The config with `options` (dotted keys) merged in and its settings not yet applied.

    `STUDY:ROW` names one row of a study.
    """
    named = re.fullmatch(rf"(.*[^:]):({ROW_NAME})", str(name)) if not Path(name).is_file() else None
    path = find_config(named[1] if named else name)
    try:
        cfg = Config.fromfile(str(path))
        if named:
            cfg = _row_of(cfg, named[2], path)
        cfg.merge_from_dict(options or {})
    except AerodetError:
        raise
    except Exception as error:  # a config is a program, and can fail in any way
        raise AerodetError(f"{name}: cannot load the config: {type(error).__name__}: {error}") from error
    if "model" not in cfg:
        raise AerodetError(f"{path}: the config has no `model`")
    return cfg


def _row_of(study: Config, name: str, path: Path) -> Config:
    values = study.to_dict()
    rows = values.get("rows") or {}
    if name not in rows or "results" in rows[name]:
        raise AerodetError(f"{path}: has no row {name!r} to train; its rows are: {', '.join(rows) or 'none'}")
    if source := rows[name].get("model_from"):
        beside = path.parent / source
        values["model"] = read_config(beside if beside.is_file() else source).to_dict()["model"]
        if source.startswith("mmdet::"):
            values["model"]["_scope_"] = "mmdet"
    kept = {key: value for key, value in values.items() if key not in STUDY_KEYS}
    cfg = Config(kept)
    object.__setattr__(cfg, "_filename", str(path.with_name(f"{path.stem}_{name}.py")))
    cfg.merge_from_dict({key: value for key, value in rows[name].items() if key not in ROW_KEYS})
    if source and (classes := (datasets_of(cfg)[0].get("metainfo") or {}).get("classes")):
        _set_classes(cfg, classes)
        _allow_detections(cfg, max(node.get("max_per_img", 0) for node in walk(study.model)))
    return cfg


def load_config(name: str | Path, **options: Any) -> Config:
    """A complete MMEngine config, for instance `load_config("ptcdet_s_visdrone", image_size=960)`."""
    return apply_settings(read_config(name, options))


def write_config(cfg: Config, path: Path) -> None:
    """As a config file with no bases."""
    lines = (
        f"{key} = {pprint.pformat(value, width=115, sort_dicts=False)}\n" for key, value in cfg.to_dict().items()
    )
    write_text(path, "".join(lines))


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
    _allow_detections(cfg, max(protocol.limit for protocol in chosen))


def _allow_detections(cfg: Config, count: int) -> None:
    for node in walk([cfg.model, cfg.get("tta_model")]):
        if "max_per_img" in node:
            node["max_per_img"] = max(node["max_per_img"], count)


def _set_model_scale(cfg: Config, scale: Any) -> None:
    """Models that do not come in these scales, such as YOLOv7 and Faster R-CNN, stay as they are."""
    if not isinstance(scale, str) or scale not in SCALES:
        raise AerodetError(f"model_scale must be one of {', '.join(SCALES)}, not {scale!r}")
    backbone = cfg.model.get("backbone", {})
    if "widen_factor" not in backbone or "YOLOv7" in backbone["type"]:
        return
    was, last = backbone.get("last_stage_out_channels"), 768 if scale == "m" else 1024  # YOLOv8m narrows P5
    for node in walk(cfg.model):
        node.update(
            {key: value for key, value in zip(("deepen_factor", "widen_factor"), SCALES[scale]) if key in node}
        )
        for key in ("in_channels", "out_channels"):
            if was and isinstance(node.get(key), list | tuple) and node[key][-1] == was:
                node[key] = [*node[key][:-1], last]
    if was:
        backbone["last_stage_out_channels"] = last
    if cfg.get("weights") in cfg.get("coco_weights", {}).values():
        cfg.weights = cfg.coco_weights[scale]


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
            if node.get("type") in ("MosaicAffine", "ObjectCrop"):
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
    if "model_scale" in given:
        _set_model_scale(cfg, given["model_scale"])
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
