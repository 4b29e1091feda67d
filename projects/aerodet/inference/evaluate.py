"""Scoring a model by what it carries itself, without MMEngine's runner."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from aerodet.datasets.layout import discover, reading_once
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Split
from aerodet.datasets.source import Source, unseen_split
from aerodet.evaluation.protocols import fitting_protocols
from aerodet.evaluation.tables import Detections
from aerodet.inference.predictor import Predictor
from aerodet.inference.streams import batched, read_ahead
from aerodet.spec.model import ModelSpec


@reading_once()
def read_test_split(
    info: ModelSpec, root: Path, split: str | None, format: str | None
) -> tuple[Split, Sequence[str]]:
    """The split that the model's config tests on, or its like in other data; and the protocols that fit it."""
    source, protocols = Source(**info.source), info.protocols
    if not source.has_files(root):
        layout = discover(root, format)
        if layout.format != source.format:
            source, protocols = Source(format=layout.format), []
        if not source.resplit:
            source = replace(source, **unseen_split(layout, info.dealt_from, split))
    truth = replace(source, split=split if split and not source.after_lot else source.split).read(
        root, info.classes, for_test=True
    )
    return truth, protocols or fitting_protocols(source.format or "coco", truth)


def detect_split(predictor: Predictor, split: Split) -> list[Detections]:
    images = read_ahead(map(read_record_image, tqdm(split.records, "scoring", disable=None, leave=False)))
    batches = batched(images, predictor.frames_per_batch)
    return [Detections.from_corners(*found) for batch in batches for found in predictor(batch)]
