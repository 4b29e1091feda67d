"""A model's detections on a labelled split."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from aerodet.datasets.layout import reading_once
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Record, Split
from aerodet.evaluation.protocols import fitting_protocols
from aerodet.evaluation.tables import Detections
from aerodet.inference.plan import Plan
from aerodet.inference.predictor import Predictor
from aerodet.inference.streams import batched, read_ahead
from aerodet.inference.views import Image, size_of
from aerodet.media.inputs import LARGE_PIXELS, is_tiff_file
from aerodet.media.rasters import Raster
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


class SplitRun(NamedTuple):
    """For each image of a split: its detections, its plan, and the seconds from its pixels to its boxes."""

    detections: list[Detections]
    plans: list[Plan]
    seconds: list[float]


def _open(record: Record) -> Image:
    """A large TIFF is read by window, as `aerodet detect` reads it. The caller closes it."""
    if record.width * record.height > LARGE_PIXELS and not record.window and is_tiff_file(record.path):
        raster = Raster(record.path, record.pixel_rules)
        if size_of(raster) == (record.width, record.height):
            return raster
        raster.close()
    return read_record_image(record)  # which also reports a missing file, and labels for another size


def run_split(predictor: Predictor, split: Split) -> SplitRun:
    """Run `predictor` on each image of `split`, and return each one's detections, plan and time."""
    done = SplitRun([], [], [])
    images = read_ahead(map(_open, tqdm(split.records, "scoring", disable=None, leave=False)))
    for batch in batched(images, predictor.frames_per_batch):
        with ExitStack() as stack:
            for image in batch:
                if isinstance(image, Raster):
                    stack.enter_context(image)
            start = time.perf_counter()
            results = predictor.run(batch)
        seconds = (time.perf_counter() - start) / len(batch)
        for plan, found in results:
            done.detections.append(Detections.from_corners(*found))
            done.plans.append(plan)
            done.seconds.append(seconds)
    return done


def detect_split(predictor: Predictor, split: Split) -> list[Detections]:
    """Return the detections in each image of `split`."""
    return run_split(predictor, split).detections
