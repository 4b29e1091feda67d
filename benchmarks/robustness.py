"""A model's AP50 on frames that are turned, as views from straight above can be, and at other object sizes."""

import argparse
from fnmatch import fnmatch

import numpy as np

from aerodet.allocator import reuse_freed_memory
from aerodet.datasets.layout import discover
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.splits import read_split
from aerodet.evaluation.scoring import score
from aerodet.evaluation.tables import Detections
from aerodet.inference.loading import load_runtime
from aerodet.inference.predictor import Predictor


def detect_turned(predictor, image, quarters):
    """Detect in the image turned anticlockwise, and return the boxes in the image as it was."""
    (found,) = predictor([np.ascontiguousarray(np.rot90(image, quarters))])
    boxes = found.boxes
    for turns in range(quarters, 0, -1):
        height = np.rot90(image, turns).shape[0]
        left, top, right, bottom = boxes.T
        boxes = np.stack([height - bottom, left, height - top, right], axis=1)
    return Detections.from_corners(boxes, found.scores, found.labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="a data root")
    parser.add_argument("--split", default="val")
    parser.add_argument("--names", default="*", metavar="PATTERN", help="only the images so named")
    parser.add_argument("--zooms", type=float, nargs="*", default=[0.5, 0.75, 1, 1.5, 2], help="of its own size")
    parser.add_argument("--quarters", type=int, nargs="*", default=[1, 2], help="the turns to try")
    args = parser.parse_args()
    reuse_freed_memory()
    runtime = load_runtime(args.model)
    split = read_split(discover(args.data), args.split).with_classes(runtime.info.classes)
    records = [record for record in split.records if fnmatch(record.name, args.names)]
    for zoom, quarters in [*((zoom, 0) for zoom in args.zooms), *((1, each) for each in args.quarters)]:
        size = round(runtime.info.size * zoom / 32) * 32
        predictor = Predictor(runtime, runtime.info.for_scoring, size)
        found = [detect_turned(predictor, read_record_image(record), quarters) for record in records]
        figures = score("ultralytics", records, found, split.classes).flat()
        print(f"{len(records)} frames at {size} px, turned by {90 * quarters}°: {figures['ultralytics/AP50']:.3f}")
