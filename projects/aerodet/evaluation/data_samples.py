"""Between records with their detections, and MMDetection's data samples."""

import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData

from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Kind, Record, Split
from aerodet.evaluation.tables import Detections
from aerodet.files import atomic_write
from aerodet.media.drawing import palette
from aerodet.media.images import write_image
from aerodet.ops.box_forms import to_corners, to_sized


def record_of(sample: dict) -> Record:
    """Return the labelled image of a sample. That of another data set is made from the truths packed in it."""
    if "record" in sample:
        return sample["record"]
    boxes, labels, kinds = [np.empty((0, 4))], [np.empty(0, np.int64)], [np.empty(0, np.int8)]
    for key, kind in (("gt_instances", Kind.OBJECT), ("ignored_instances", Kind.CROWD)):
        if "bboxes" in (truths := sample.get(key, {})):
            boxes.append(to_sized(get_box_tensor(truths["bboxes"]).cpu().double().numpy()))
            labels.append(truths["labels"].cpu().numpy())
            kinds.append(np.full(len(labels[-1]), kind, np.int8))
    path, (height, width) = Path(sample["img_path"]), sample["ori_shape"][:2]
    return Record(
        path.stem, path, width, height, np.concatenate(boxes), np.concatenate(labels), np.concatenate(kinds)
    )


def detections_of(sample: dict) -> Detections:
    """Return the predictions in a sample."""
    found = sample["pred_instances"]
    boxes, scores = (found[key].float().cpu().numpy() for key in ("bboxes", "scores"))
    return Detections.from_corners(boxes, scores, found["labels"].cpu().numpy())


def _samples(truth: Split, detections: Sequence[Detections]) -> Iterator[DetDataSample]:
    for number, (record, found) in enumerate(zip(truth.records, detections)):
        shape = (record.height, record.width)
        sample = DetDataSample(metainfo=dict(img_id=number, img_path=str(record.path), ori_shape=shape))
        corners, labels = record.targets()
        sample.gt_instances = InstanceData(bboxes=torch.tensor(corners).float(), labels=torch.tensor(labels))
        sample.pred_instances = InstanceData(
            bboxes=torch.tensor(to_corners(found.boxes)).float(),
            scores=torch.tensor(found.scores).float(),
            labels=torch.tensor(found.labels),
        )
        yield sample


def dump(path: Path, truth: Split, detections: Sequence[Detections]) -> None:
    """Save the predictions as MMDetection's `--out` does, for its analysis tools."""
    samples = [sample.to_dict() for sample in _samples(truth, detections)]
    with atomic_write(path) as file:
        pickle.dump(samples, file)


def draw(truth: Split, detections: Sequence[Detections], folder: Path | None, wait_time: float | None) -> None:
    """Paint truths beside predictions, into `folder` and, with a `wait_time` in seconds, into a window."""
    from mmdet.visualization import DetLocalVisualizer

    painter = DetLocalVisualizer()
    painter.dataset_meta = dict(classes=truth.classes, palette=palette(len(truth.classes)))
    for record, sample in zip(truth.records, _samples(truth, detections)):
        painter.add_datasample(record.name, read_record_image(record)[:, :, ::-1], sample)
        picture = painter.get_image()
        if folder:
            write_image(folder / f"{record.name}.jpg", np.ascontiguousarray(picture[:, :, ::-1]))
        if wait_time is not None:
            painter.show(picture, record.name, wait_time)
