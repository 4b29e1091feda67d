"""A model's detections on a labelled split."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from aerodet.datasets.layout import reading_once
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Split
from aerodet.evaluation.protocols import fitting_protocols
from aerodet.evaluation.tables import Detections
from aerodet.inference.predictor import Predictor
from aerodet.inference.streams import batched, read_ahead
from aerodet.spec.model import ModelSpec
from aerodet.spec.run_data import testing_data
from aerodet.spec.trained import meta_of, trained_config


@reading_once()
def read_test_split(
    info: ModelSpec, root: Path, split: str | None, format: str | None
) -> tuple[Split, Sequence[str]]:
    """Return the images of `root` that `aerodet test` would score a model on, and its protocols."""
    cfg = trained_config(meta_of(info), root, None, dict(data_root=root, data_format=format), with_data=True).cfg
    (truth,) = testing_data(cfg, info.history, split).splits["test_dataloader"]
    return truth, ModelSpec.of_config(cfg, info.classes).protocols or fitting_protocols("coco", truth)


def detect_split(predictor: Predictor, split: Split) -> list[Detections]:
    """Return the detections in each image of `split`."""
    images = read_ahead(map(read_record_image, tqdm(split.records, "scoring", disable=None, leave=False)))
    batches = batched(images, predictor.frames_per_batch)
    return [Detections.from_corners(*found) for batch in batches for found in predictor(batch)]
