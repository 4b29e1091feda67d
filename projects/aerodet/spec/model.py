"""What must travel with a network for it to be used and scored."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from aerodet.datasets.history import History
from aerodet.datasets.source import Source
from aerodet.errors import AerodetError
from aerodet.ops.nms import Selection
from aerodet.spec.sections import aerial_datasets, datasets_of
from aerodet.trees import listed, nodes_of, type_of, walk
from aerodet.weights.meta import Meta

EXPORT_FORMAT_VERSION = 1
METADATA_KEY = "aerodet"
_FOR_READERS = dict(
    input="uint8 BGR, (batch, height, width, 3): the long side scaled to `size`, then padded right and below "
    "with 114 to multiples of 32",
    outputs="before NMS: boxes (batch, points, 4) as x1, y1, x2, y2 in pixels; scores (batch, points, classes)",
)
PLAIN_STEPS = ("LoadImage", "LoadAnnotations", "FitImage", "PackDetInputs")  # what `Predictor` does itself
# MMDetection's and MMYOLO's ways to do much the same.
_STOCK_STEPS = ("LoadImageFromFile", "Resize", "YOLOv5KeepRatioResize", "LetterResize", "Pad")


def steps_for_testing(cfg: dict) -> list[dict]:
    """Return the steps of the pipeline that prepares a config's test images."""
    return [step for dataset in datasets_of(cfg, "test_dataloader") for step in dataset.get("pipeline", ())]


def network_size(cfg: dict) -> int | None:
    """Return the long side that a config's test images are scaled to, or None if its pipeline does not say."""
    for step in reversed(steps_for_testing(cfg)):
        if type_of(step) == "FitImage":
            return step.get("size", 640)
        if type_of(step) in _STOCK_STEPS and (scale := step.get("scale")):
            return -(-max(scale if isinstance(scale, list | tuple) else [scale]) // 32) * 32
    return None


def own_test_steps(cfg: dict) -> list[str]:
    """Return the steps of the test pipeline that do more than load and scale an image."""
    return [type_of(step) for step in steps_for_testing(cfg) if type_of(step) not in (*PLAIN_STEPS, *_STOCK_STEPS)]


@dataclass
class ModelSpec:
    """How a trained model is run. An export stores these fields as JSON."""

    classes: list[str]
    size: int | None = 640
    tile: int | None = None  # if it was trained on crops
    overlap: float = 0.2
    iou: float = 0.7
    pixel_range: tuple[float, float] | None = None
    bands: tuple[int, ...] | None = None
    conf: float | None = None  # these three are as in `Meta`
    frame_sides: list[float] | None = None
    object_sides: list[float] | None = None
    # For scoring:
    test_conf: float = 0.001
    multi_label: bool = True
    max_per_img: int = 500
    nms_pre: int = 30000
    protocols: list[str] = field(default_factory=list)
    source: dict = field(default_factory=dict)  # the keys of `Source` for its test split
    trained_on: str = ""  # see `History`
    dealt_from: str | None = None

    @classmethod
    def of_config(cls, cfg: dict, classes: list[str], meta: Meta | None = None) -> "ModelSpec":
        """Return what a complete config and a checkpoint's `meta` say about a model with these `classes`."""
        meta = meta or Meta()
        rules = cfg["model"].get("test_cfg") or {}
        rules = rules.get("rcnn", rules)  # of a two-stage detector
        tiles = next(iter(nodes_of(cfg.get("test_cfg"), "TiledTestLoop")), {})
        metric = next(iter(nodes_of(cfg.get("test_evaluator"), "ProtocolMetric")), {})
        source = Source.keys_of(next(iter(aerial_datasets(cfg, "test_dataloader")), {}))
        return cls(
            classes,
            size=network_size(cfg),
            tile=tiles.get("tile"),
            overlap=tiles.get("overlap", cls.overlap),
            iou=rules.get("nms", {}).get("iou_threshold", cls.iou),
            pixel_range=source.get("pixel_range"),
            bands=source.get("bands"),
            test_conf=rules.get("score_thr", cls.test_conf),
            multi_label=rules.get("multi_label", cls.multi_label),
            max_per_img=rules.get("max_per_img", cls.max_per_img),
            nms_pre=rules.get("nms_pre", cls.nms_pre),
            protocols=listed(metric.get("protocols")),
            source=source,
            trained_on=meta.history.trained_on,
            dealt_from=meta.history.dealt_from,
            conf=meta.conf,
            frame_sides=meta.frame_sides,
            object_sides=meta.object_sides,
        )

    def as_config(self) -> dict:
        """Return the part of a complete config that says the same, for an export, which carries none."""
        rules = dict(
            multi_label=self.multi_label,
            score_thr=self.test_conf,
            nms_pre=self.nms_pre,
            nms=dict(type="nms", iou_threshold=self.iou),
            max_per_img=self.max_per_img,
        )
        steps = [dict(type="LoadImage"), *([dict(type="FitImage", size=self.size)] if self.size else [])]
        dataset = dict(self.source, type="AerialDataset", test_mode=True, pipeline=steps)
        tiles = dict(type="TiledTestLoop", tile=self.tile, overlap=self.overlap)
        settings = dict(image_size=self.size, tile=self.tile, pixel_range=self.pixel_range, bands=self.bands)
        return dict(
            model=dict(test_cfg=rules),
            test_dataloader=dict(dataset=dict(dataset, metainfo=dict(classes=self.classes))),
            test_evaluator=dict(type="ProtocolMetric", protocols=self.protocols),
            test_cfg=tiles if self.tile else dict(type="TestLoop"),
            runner_type="mmyolo.AerodetRunner",
            applied_settings={name: value for name, value in settings.items() if value},
        )

    @property
    def history(self) -> History:
        return History(earlier=self.trained_on, dealt_from=self.dealt_from)

    @property
    def for_scoring(self) -> Selection:
        return Selection(self.test_conf, self.iou, self.multi_label, self.max_per_img, self.nms_pre)

    def to_json(self) -> str:
        return json.dumps(dict(format_version=EXPORT_FORMAT_VERSION, **_FOR_READERS, **asdict(self)))

    @classmethod
    def from_json(cls, text: str | None, path: Path) -> "ModelSpec":
        try:
            values = json.loads(text or "")
            if (version := values.pop("format_version")) != EXPORT_FORMAT_VERSION:
                raise AerodetError(
                    f"{path}: has export format {version}; this aerodet reads {EXPORT_FORMAT_VERSION}"
                )
            return cls(**{key: value for key, value in values.items() if key not in _FOR_READERS})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise AerodetError(
                f"{path}: was not made by `aerodet export`: it lacks the class names and settings"
            ) from None


def class_count(cfg: dict) -> int | None:
    """Return how many classes the model of a config tells apart."""
    return next((node["num_classes"] for node in walk(cfg["model"]) if "num_classes" in node), None)
