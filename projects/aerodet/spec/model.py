"""What must travel with a network for it to be used."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from aerodet.datasets.source import Source
from aerodet.errors import AerodetError
from aerodet.ops.nms import Selection
from aerodet.trees import walk

EXPORT_FORMAT_VERSION = 1
METADATA_KEY = "aerodet"
_FOR_READERS = dict(
    input="uint8 BGR, (batch, height, width, 3): the long side scaled to `size`, then padded right and below "
    "with 114 to multiples of 32",
    outputs="before NMS: boxes (batch, points, 4) as x1, y1, x2, y2 in pixels; scores (batch, points, classes)",
)


def network_size(cfg: dict) -> int:
    """The long side that a config's test images are scaled to."""
    fits = (node for node in walk(cfg.get("test_dataloader")) if node.get("type") == "FitImage")
    return next(fits, {}).get("size", 640)


@dataclass
class ModelSpec:
    classes: list[str]
    size: int = 640
    tile: int | None = None  # if it was trained on crops
    overlap: float = 0.2
    iou: float = 0.7
    pixel_range: tuple[float, float] | None = None
    bands: tuple[int, ...] | None = None
    # For scoring:
    test_conf: float = 0.001
    max_per_img: int = 500
    nms_pre: int = 30000
    protocols: list[str] = field(default_factory=list)
    source: dict = field(default_factory=dict)
    dealt_from: str | None = None

    @classmethod
    def of_config(cls, cfg: dict, classes: list[str], dealt_from: str | None = None) -> "ModelSpec":
        nodes = list(walk([cfg.get(key) for key in ("test_dataloader", "test_evaluator", "test_cfg")]))
        typed, test_cfg = {node.get("type"): node for node in nodes}, cfg["model"]["test_cfg"]
        test_cfg = test_cfg.get("rcnn", test_cfg)  # of a two-stage detector
        return cls(
            classes,
            size=network_size(cfg),
            tile=typed.get("TiledTestLoop", {}).get("tile"),
            iou=test_cfg["nms"]["iou_threshold"],
            test_conf=test_cfg["score_thr"],
            max_per_img=test_cfg["max_per_img"],
            nms_pre=test_cfg.get("nms_pre", cls.nms_pre),
            protocols=list(typed.get("ProtocolMetric", {}).get("protocols", ())),
            source=Source.keys_of(typed.get("AerialDataset", {})),
            dealt_from=dealt_from,
        )

    @property
    def for_scoring(self) -> Selection:
        return Selection(self.test_conf, self.iou, True, self.max_per_img, self.nms_pre)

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
