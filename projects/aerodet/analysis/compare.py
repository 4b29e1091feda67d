"""Several models on the same labelled pictures: hits, misses and false alarms in three colours."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aerodet.analysis.models import PICTURE_SUFFIXES, captions_of, paired_configs, save_picture
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Record, Split, evenly_spread
from aerodet.errors import AerodetError
from aerodet.evaluation.breakdown import judge
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.report import table
from aerodet.evaluation.tables import Detections
from aerodet.inference.detector import Detector
from aerodet.inference.evaluate import read_test_split
from aerodet.media.drawing import panel_of, with_kinds
from aerodet.ops.box_forms import to_corners
from aerodet.outputs import Job, claim_folder

COLOURS: dict[str, tuple[int, ...]] = {
    "hits": (0, 255, 80),
    "misses": (40, 140, 255),
    "false alarms": (255, 48, 48),
}


def _choose(split: Split, names: Sequence[str], count: int) -> list[Record]:
    if not names:
        return [split.records[index] for index in evenly_spread(len(split.records), count)]
    known = {key: record for record in split.records for key in (record.path.name, record.name)}
    if unknown := [name for name in names if name not in known and Path(name).name not in known]:
        raise AerodetError(f"{split.source}: has no image {unknown[0]!r}")
    return [known.get(name) or known[Path(name).name] for name in names]


def _panels(
    record: Record, detectors: Sequence[Detector], protocol: str, conf: float
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each model's panel, and its counts of the three kinds in `COLOURS`."""
    images = {
        rules: read_record_image(replace(record, pixel_rules=rules))
        for rules in {detector.pixel_rules for detector in detectors}
    }
    classes, panels, counts = detectors[0].classes, [], []
    for detector in detectors:
        image = images[detector.pixel_rules]
        (found,) = detector.detect([image])
        labels = np.array([classes.index(each) for each in found.names], int)
        groups = judge(protocol, record, Detections.from_corners(found.boxes, found.scores, labels), classes, conf)
        counts.append([len(group) for group in groups])
        blank = panel_of(image).copy()
        corners = to_corners(np.concatenate(groups)) * blank.shape[1] / image.shape[1]
        panels.append(with_kinds(blank, corners, np.repeat(range(3), counts[-1]), COLOURS))
    return panels, np.array(counts)


def compare(
    models: Sequence[Path],
    data: Path,
    out: Path,
    job: Job,
    images: Sequence[str] = (),
    count: int = 8,
    split: str | None = None,
    format: str | None = None,
    protocol: str | None = None,
    conf: float = 0.25,
    configs: Sequence[str] = (),
    device: str | None = None,
    size: int | None = None,
    captions: Sequence[str] = (),
) -> str:
    """Save a picture for each image in `out`, as the output of `job`, and return the totals as a table.

    The other arguments are those of `aerodet compare`. The first model decides the split and the classes.
    """
    names = captions_of(models, captions)
    detectors = [
        Detector(model, conf=conf, size=size, device=device, config=config, as_tested=True)
        for model, config in paired_configs(models, configs)
    ]
    classes = detectors[0].classes
    for model, detector in zip(models, detectors):
        if set(detector.classes) != set(classes):
            raise AerodetError(f"{model}: has other classes than {models[0]}, so they cannot be compared")
    truth, fitting = read_test_split(detectors[0].predictor.runtime.info, data, split, format)
    if not truth.labelled:
        raise AerodetError(f"{truth.source}: has no labels to compare with")
    protocol, records = get_protocol(protocol or fitting[0]).name, _choose(truth, images, count)
    totals = np.zeros((len(models), len(COLOURS)), int)
    with claim_folder(out, job, [record.name + suffix for record in records for suffix in PICTURE_SUFFIXES]):
        for record in records:
            panels, counts = _panels(record, detectors, protocol, conf)
            save_picture(out / record.name, panels, names)
            totals += counts
    heading = f"{len(records)} images at score {conf:g} and IoU 0.5, with the truths of protocol {protocol}"
    return f"{heading}\n{table(['model', *COLOURS], [[name, *row] for name, row in zip(names, totals.tolist())])}"
