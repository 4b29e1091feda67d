"""Several models on the same labelled pictures: hits, misses and false alarms in three colours."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aerodet.analysis.models import distinct_names, paired_configs
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Record, Split, evenly_spread
from aerodet.errors import AerodetError
from aerodet.evaluation.breakdown import judge
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.report import table
from aerodet.evaluation.tables import Detections
from aerodet.inference.detector import Detector
from aerodet.inference.evaluate import read_test_split
from aerodet.media.drawing import panel_of, side_by_side, titled, with_kinds
from aerodet.media.images import write_image
from aerodet.ops.box_forms import to_corners

COLOURS: dict[str, tuple[int, ...]] = {
    "hits": (0, 255, 80),
    "misses": (40, 140, 255),
    "false alarms": (255, 48, 48),
}


def _choose(split: Split, names: Sequence[str], count: int) -> list[Record]:
    if not names:
        return [split.records[index] for index in evenly_spread(len(split.records), max(count, 1))]
    known = {key: record for record in split.records for key in (record.path.name, record.name)}
    if unknown := [name for name in names if name not in known and Path(name).name not in known]:
        raise AerodetError(f"{split.source}: has no image {unknown[0]!r}")
    return [known.get(name) or known[Path(name).name] for name in names]


def compare(
    models: Sequence[Path],
    data: Path,
    out: Path,
    images: Sequence[str] = (),
    count: int = 8,
    split: str | None = None,
    format: str | None = None,
    protocol: str | None = None,
    conf: float = 0.25,
    configs: Sequence[str] = (),
    device: str | None = None,
) -> str:
    """Saves a picture for each image, and returns the totals. The first model decides the split and classes."""
    detectors = [
        Detector(model, conf=conf, device=device, config=config)
        for model, config in paired_configs(models, configs)
    ]
    classes, names = detectors[0].classes, distinct_names(models)
    for model, detector in zip(models, detectors):
        if set(detector.classes) != set(classes):
            raise AerodetError(f"{model}: has other classes than {models[0]}, so they cannot be compared")
    truth, fitting = read_test_split(detectors[0].predictor.runtime.info, data, split, format)
    if not truth.labelled:
        raise AerodetError(f"{truth.source}: has no labels to compare with")
    protocol, records = get_protocol(protocol or fitting[0]).name, _choose(truth, images, count)
    totals = np.zeros((len(models), len(COLOURS)), int)
    for record in records:
        image, panels = read_record_image(record), []
        blank = panel_of(image)
        for detector, name, total in zip(detectors, names, totals):
            found = detector(image)
            labels = np.array([classes.index(name) for name in found.names], int)
            groups = judge(
                protocol, record, Detections.from_corners(found.boxes, found.scores, labels), classes, conf
            )
            total += (counts := [len(group) for group in groups])
            corners = to_corners(np.concatenate(groups)) * blank.shape[1] / image.shape[1]
            panels.append(titled(with_kinds(blank.copy(), corners, np.repeat(range(3), counts), COLOURS), name))
        write_image(out / f"{record.name}.jpg", side_by_side(panels))
    heading = f"{len(records)} images at score {conf:g} and IoU 0.5, with the truths of protocol {protocol}"
    return f"{heading}\n{table(['model', *COLOURS], [[name, *row] for name, row in zip(names, totals.tolist())])}"
