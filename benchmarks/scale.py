"""F1 with no flags on a mosaic of frames, and on the same frames enlarged to 4K, beside the frames one by one."""

import argparse
import time
from collections import Counter

import scenes
from aerodet.allocator import reuse_freed_memory
from aerodet.datasets.layout import discover
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import evenly_spread
from aerodet.datasets.splits import read_split
from aerodet.evaluation.breakdown import break_down
from aerodet.evaluation.tables import Detections
from aerodet.inference.loading import load_runtime
from aerodet.inference.predictor import Predictor
from aerodet.ops.nms import Selection

CONF = 0.25


def report(name, predictor, labelled, classes, reference=None):
    """Print and return the F1 on the pairs of an image and its record that `labelled` yields."""
    records, detections, plans, seconds = [], [], Counter(), 0.0
    for image, record in labelled:
        start = time.process_time()
        ((plan, found),) = predictor.run([image])
        seconds += time.process_time() - start
        records.append(record)
        detections.append(Detections.from_corners(*found))
        plans[plan.describe()] += 1
    # This protocol has no limit on an image's boxes that a mosaic would reach.
    rates = break_down("aitod", records, detections, classes, CONF).by_class["all"]
    f1 = rates["F1"]
    print(f"{name}: F1 {f1:.3f} ({f1 / (reference or f1):.0%}), {seconds:.1f} s of CPU time")
    print("".join(f"  {count} × {plan}\n" for plan, count in plans.most_common()), end="", flush=True)
    return f1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="a data root")
    parser.add_argument("--split", default="val")
    parser.add_argument("--columns", type=int, default=6)
    parser.add_argument("--rows", type=int, default=8)
    args = parser.parse_args()
    reuse_freed_memory()
    split = read_split(discover(args.data), args.split)
    alike = scenes.of_the_usual_size(split.records)
    frames = [alike[place] for place in evenly_spread(len(alike), args.columns * args.rows)]
    runtime = load_runtime(args.model)
    predictor = Predictor(runtime, Selection(CONF, runtime.info.iou), one_box=True)

    alone = report("One by one", predictor, ((read_record_image(each), each) for each in frames), split.classes)
    report("A mosaic", predictor, [scenes.mosaic(frames, args.columns)], split.classes, alone)
    enlarged = (scenes.resized(each, 3840, round(3840 * each.height / each.width)) for each in frames)
    report("Enlarged to 4K", predictor, enlarged, split.classes, alone)
