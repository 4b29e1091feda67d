"""What a checkpoint says about itself, as docs/checkpoints.md specifies."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

import aerodet
from aerodet.datasets.history import History
from aerodet.errors import AerodetError

FORMAT_VERSION = 1
RELEASES_BEFORE_0_3 = ("0.1.0", "0.2.0")


@dataclass
class Meta:
    """The `meta` of a checkpoint. A file of another library has only some of it.

    Args:
        config_data: The run's complete config.
        config_as_read: Its config file, before any option. It shows whether that file has been edited since.
        epoch, samples, iter, seconds: Where the run stood. `samples` are those of the epoch under way.
        frame_sides, object_sides: The 5th, 50th and 95th percentiles of the long sides of its training images, in
            their own pixels, and of their objects, as the network saw them.
        conf: The score threshold of the best F1 in its latest validation.
        terms: The licence and credit of these weights, or of those that they started from.
        metric, score: In `best.pth`, what it is best by.
    """

    format_version: int | None = None
    aerodet_version: str | None = None
    config_name: str | None = None
    config_data: dict | None = None
    config_as_read: dict | None = None
    classes: tuple[str, ...] | None = None
    history: History = field(default_factory=History)
    frame_sides: list[float] | None = None
    object_sides: list[float] | None = None
    conf: float | None = None
    terms: str | None = None
    epoch: int = 0
    samples: int = 0
    iter: int = 0
    seconds: float = 0.0
    seed: int | None = None
    metric: str | None = None
    score: float | None = None

    @classmethod
    def of(cls, checkpoint: dict, path: str | Path) -> "Meta":
        """Return the meta of a `checkpoint` that `read_checkpoint` took from `path`."""
        stored = dict(checkpoint["meta"])
        dataset = stored["dataset_meta"] if isinstance(stored.get("dataset_meta"), dict) else {}
        if "format_version" not in stored:  # whose other keys may mean other things
            stored = {}
        stored["classes"] = dataset.get("classes")
        stored.setdefault("history", dict(dealt_from=dataset.get("dealt_from")))
        try:
            return msgspec.convert(stored, cls)
        except msgspec.ValidationError as error:
            raise AerodetError(f"{path}: its meta is damaged: {error}") from None

    def as_dict(self, dataset_meta: dict) -> dict:
        """Return it as it is stored, with the classes in `dataset_meta`, where MMDetection looks for them."""
        values = asdict(self) | dict(format_version=FORMAT_VERSION, aerodet_version=aerodet.__version__)
        del values["classes"]
        return {key: value for key, value in values.items() if value is not None} | dict(dataset_meta=dataset_meta)
