"""The COCO protocol on 548 images with 500 detections each, from files to figures; and reading labels."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import harness


def write_inputs(data, folder, scale):
    """Real validation labels, repeated, with simulated detections; and links to real training files, repeated."""
    from aerodet.datasets.layout import discover
    from aerodet.datasets.splits import read_split

    layout, rng = discover(data), np.random.default_rng(0)
    val, train = read_split(layout, "val"), read_split(layout, "train")
    images, annotations, results = [], [], []
    for image in range(1, 548 * scale + 1):
        record = val.records[image % len(val.records)]
        record = record.select(record.kinds == 0)
        images.append(dict(id=image, file_name=f"{image}.jpg", width=record.width, height=record.height))
        for box, label in zip(record.boxes.tolist(), record.labels.tolist()):
            entry = dict(image_id=image, category_id=label + 1, bbox=box, area=box[2] * box[3], iscrowd=0)
            annotations.append(dict(entry, id=len(annotations) + 1))
        source, noise = rng.integers(len(record.labels), size=500), rng.exponential(0.3, (500, 1))
        boxes = np.abs(
            record.boxes[source] + rng.normal(size=(500, 4)) * noise * record.boxes[source][:, [2, 3] * 2]
        )
        labels = np.where(rng.random(500) < 0.7, record.labels[source], rng.integers(10, size=500))
        scores = rng.random(500) * np.exp(-3 * noise[:, 0])
        for box, label, score in zip(boxes.round(2).tolist(), labels.tolist(), scores.round(6).tolist()):
            results.append(dict(image_id=image, category_id=label + 1, bbox=box, score=score))
    categories = [dict(id=number, name=name) for number, name in enumerate(val.classes, 1)]
    (folder / "gt.json").write_text(
        json.dumps(dict(info={}, images=images, annotations=annotations, categories=categories))
    )
    (folder / "results.json").write_text(json.dumps(results))
    for kind, suffix in (("images", ".jpg"), ("annotations", ".txt")):
        (folder / "train" / kind).mkdir(parents=True)
        for image in range(6471 * scale):
            source = train.source / kind / (train.records[image % len(train.records)].name + suffix)
            (folder / "train" / kind / f"{image}{suffix}").symlink_to(source.resolve())


def ours(truth, results):
    """Like `peer`, reads the files and returns what scores them."""
    from aerodet.datasets.formats import coco
    from aerodet.evaluation.results import read_results
    from aerodet.evaluation.scoring import score

    split = coco.read(Path(truth))
    detections = read_results(Path(results), split)[0]
    return lambda: score("coco", split.records, detections, split.classes).overall["AP"]


def peer(name, truth, results):
    if name == "pycocotools":
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    elif name == "faster-coco-eval":
        from faster_coco_eval import COCO
        from faster_coco_eval import COCOeval_faster as COCOeval
    else:
        from hotcoco import COCO, COCOeval
    labels = COCO(truth)
    found = labels.loadRes(results)

    def evaluate():
        evaluation = COCOeval(labels, found, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation.stats[0]

    return evaluate


def contend(args):
    from aerodet.datasets.layout import discover

    files, title = (
        (f"{args.inputs}/gt.json", f"{args.inputs}/results.json"),
        f"scoring {548 * args.scale:,} images",
    )
    load, figures = ours if args.contender == "aerodet" else partial(peer, args.contender), []
    if args.contender == "pycocotools":
        harness.measure(f"{title} from files", lambda: figures.append(load(*files)()), 1, warm_up=0)
    else:
        harness.measure(f"{title} from files", lambda: figures.append(load(*files)()), args.repeats)
        harness.measure(f"{title} once loaded", load(*files), args.repeats)
    assert abs(figures[0] - ours(*files)()) < 1e-9
    if args.contender == "aerodet":
        read = discover(f"{args.inputs}/train").readers["train"]
        harness.measure(f"reading the labels of {6471 * args.scale:,} images", read, args.repeats)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", help="a VisDrone root")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the images; above 1, aerodet runs alone")
    parser.add_argument("--inputs", help=harness.argparse.SUPPRESS)
    args = parser.parse_args()
    if args.contender:
        contend(args)
    else:
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(args.data, Path(folder), args.scale)
            peers = ["hotcoco", "faster-coco-eval", "pycocotools"] if args.scale == 1 else []
            harness.compare(["aerodet", *peers], "--inputs", folder)
