"""The settings: top-level names in a config, each of which governs several places in it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from aerodet.errors import AerodetError
from aerodet.evaluation.protocols import get_protocol
from aerodet.media.images import require_network_size
from aerodet.media.pixels import pixel_rules
from aerodet.spec import stock
from aerodet.spec.sections import aerial_datasets, datasets_of, is_stock
from aerodet.trees import listed, nodes_of, type_of, walk

SCALES = dict(n=(0.33, 0.25), s=(0.33, 0.5), m=(0.67, 0.75))  # of depth and width
CROPPING_STEPS = ("MosaicAffine", "ObjectCrop")
_SIZED_STEPS = ("FitImage", *CROPPING_STEPS)


def _positive(name: str, value: Any, whole: bool = True) -> Any:
    kind, words = (int, "whole number") if whole else (int | float, "number")
    if isinstance(value, bool) or not isinstance(value, kind) or not 0 < value < float("inf"):
        raise AerodetError(f"{name} must be a positive {words}, not {value!r}")
    return value


def absolute_root(data_root: Any) -> str | list[str]:
    """Return one data folder, or a list of several different ones, by absolute paths."""
    given = data_root if isinstance(data_root, list | tuple) else [data_root]
    roots = [str(Path(str(root)).expanduser().absolute()) for root in given]
    if len({Path(root).resolve() for root in roots}) != len(roots) or not roots:
        raise AerodetError(f"data_root must name each data folder once, not {', '.join(roots) or 'none'}")
    return roots[0] if len(roots) == 1 else roots


def _set_on_datasets(name: str, key: str) -> Callable[[dict, Any], None]:
    def setter(cfg: dict, value: Any) -> None:
        if not aerial_datasets(cfg):
            raise AerodetError(f"{name} needs a data set of the type AerialDataset; --data gives a config one")
        for dataset in aerial_datasets(cfg):
            dataset[key] = value

    return setter


def _set_pixel_rule(name: str) -> Callable[[dict, Any], None]:
    def setter(cfg: dict, value: Any) -> None:
        _set_on_datasets(name, name)(cfg, value)
        if stock_loaders := nodes_of(datasets_of(cfg), "LoadImageFromFile"):
            raise AerodetError(f"{name} needs the step LoadImage in the place of {stock_loaders[0]['type']}")
        for step in nodes_of(datasets_of(cfg), "LoadImage"):  # which MMDetection's own API runs without a data set
            step[name] = value
        for dataset in aerial_datasets(cfg):
            pixel_rules(dataset.get("pixel_range"), dataset.get("bands"))  # which refuses bad values

    return setter


def _set_data_root(cfg: dict, root: Any) -> None:
    for dataset in datasets_of(cfg):
        dataset["data_root"] = root


def set_classes(cfg: dict, classes: Any) -> None:
    """Give the data sets and the model of `cfg` these class names."""
    names = (classes,) if isinstance(classes, str) else classes
    if not isinstance(names, list | tuple) or not names or len(set(names)) != len(names):
        raise AerodetError(f"classes must be a list of different names, not {classes!r}")
    for dataset in datasets_of(cfg):
        dataset["metainfo"] = {**(dataset.get("metainfo") or {}), "classes": tuple(map(str, names))}
    for node in walk(cfg["model"]):
        if "num_classes" in node:
            node["num_classes"] = len(names)


def allow_detections(cfg: dict, count: int) -> None:
    """Let the model of `cfg` keep at least `count` detections an image."""
    for node in walk([cfg["model"], cfg.get("tta_model")]):
        if "max_per_img" in node:
            node["max_per_img"] = max(node["max_per_img"], count)


def _set_protocols(cfg: dict, protocols: Any) -> None:
    chosen = [get_protocol(name) for name in listed(protocols)]
    if not chosen:
        raise AerodetError("protocols must name at least one")
    for key in ("val_evaluator", "test_evaluator"):
        if (evaluator := cfg.get(key)) and not nodes_of(evaluator, "ProtocolMetric"):
            others = evaluator if isinstance(evaluator, list) else [evaluator]
            cfg[key] = [dict(type="mmyolo.ProtocolMetric"), *others]
        for node in nodes_of(cfg.get(key), "ProtocolMetric"):
            node["protocols"] = tuple(protocol.name for protocol in chosen)
    allow_detections(cfg, max(protocol.limit for protocol in chosen))


def _set_image_size(cfg: dict, size: Any) -> None:
    require_network_size("image_size", size)
    steps = nodes_of(cfg, *_SIZED_STEPS)
    if not steps:
        raise AerodetError(
            f"image_size needs a pipeline with {' or '.join(_SIZED_STEPS)}; change this one's own `scale` instead"
        )
    for step in steps:
        if not step.get("native"):  # whose size is the tile's
            step["size"] = size


def _set_tile(cfg: dict, tile: Any) -> None:
    """Train on crops at the images' own resolution, and score by tiles. 0 means whole frames."""
    if tile != 0:
        require_network_size("tile", tile)
    for step in nodes_of(cfg.get("train_dataloader"), *CROPPING_STEPS):
        if tile:
            step.update(size=tile, native=True)
        elif step.pop("native", False):
            step["size"] = next((fit["size"] for fit in nodes_of(cfg, "FitImage") if "size" in fit), step["size"])
    for key, plain in (("val_cfg", "ValLoop"), ("test_cfg", "TestLoop")):
        if (loop := cfg.get(key)) is None:
            continue
        if type_of(loop) not in ("", plain, f"Tiled{plain}"):
            raise AerodetError(f"tile would replace the config's {key}.type={loop['type']}")
        kept = {name: value for name, value in loop.items() if tile or name not in ("tile", "overlap")}
        cfg[key] = dict(kept, type=f"Tiled{plain}", tile=tile) if tile else dict(kept, type=plain)


def comes_in_scales(cfg: dict) -> bool:
    """Return whether `model_scale` applies to the model of `cfg`."""
    backbone = cfg["model"].get("backbone") or {}
    return "widen_factor" in backbone and "YOLOv7" not in type_of(backbone)


def _set_model_scale(cfg: dict, scale: Any) -> None:
    if not isinstance(scale, str) or scale not in SCALES:
        raise AerodetError(f"model_scale must be one of {', '.join(SCALES)}, not {scale!r}")
    backbone = cfg["model"].get("backbone") or {}
    if not comes_in_scales(cfg):
        raise AerodetError(f"--scale (model_scale) has no effect on a {type_of(backbone)}, which has one size")
    was, last = backbone.get("last_stage_out_channels"), 768 if scale == "m" else 1024  # YOLOv8m narrows P5
    if backbone.get("widths"):  # which give the last stage's width themselves
        was = None
    for node in walk(cfg["model"]):
        for key, factor in zip(("deepen_factor", "widen_factor"), SCALES[scale]):
            if key in node:
                node[key] = factor
        for key in ("in_channels", "out_channels"):
            if was and isinstance(node.get(key), list | tuple) and node[key][-1] == was:
                node[key] = [*node[key][:-1], last]
    if was:
        backbone["last_stage_out_channels"] = last
    if cfg.get("weights") in cfg.get("coco_weights", {}).values():
        cfg["weights"] = cfg["coco_weights"][scale]


def _set_batch_size(cfg: dict, size: Any) -> None:
    cfg["train_dataloader"]["batch_size"] = _positive("batch_size", size)
    for node in walk(cfg.get("optim_wrapper")):
        if "batch_size_per_gpu" in node:  # from which MMYOLO scales the weight decay
            node["batch_size_per_gpu"] = size


def _set_minutes(cfg: dict, minutes: Any) -> None:
    if type_of(cfg["train_cfg"]) != "FittedTrainLoop":
        raise AerodetError("minutes needs the loop that keeps time: train_cfg.type=FittedTrainLoop")
    cfg["train_cfg"]["minutes"] = _positive("minutes", minutes, whole=False)
    if cfg.get("epochs") is None:
        cfg["train_cfg"]["max_epochs"] = None


def _set_epochs(cfg: dict, epochs: Any) -> None:
    _positive("epochs", epochs)
    if "max_iters" in cfg["train_cfg"]:
        raise AerodetError("this config counts iterations, not epochs: use --cfg-options train_cfg.max_iters=N")
    if is_stock(cfg):
        stock.move_epoch_marks(cfg, epochs)
    cfg["train_cfg"]["max_epochs"] = epochs


_SETTERS: dict[str, Callable[[dict, Any], None]] = dict(
    data_root=_set_data_root,
    data_format=_set_on_datasets("data_format", "format"),
    pixel_range=_set_pixel_rule("pixel_range"),
    bands=_set_pixel_rule("bands"),
    protocols=_set_protocols,
    classes=set_classes,
    image_size=_set_image_size,
    tile=_set_tile,
    model_scale=_set_model_scale,
    batch_size=_set_batch_size,
    minutes=_set_minutes,
    epochs=_set_epochs,
)
SETTINGS = tuple(_SETTERS)


def apply_settings(cfg: dict, names: Sequence[str]) -> None:
    """Carry each of the settings `names` that has a value in `cfg` to every place that it governs."""
    for name, setter in _SETTERS.items():
        if name in names and cfg.get(name) is not None:
            setter(cfg, cfg[name])
