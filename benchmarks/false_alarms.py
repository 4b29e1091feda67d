"""How often a sweep's 95% intervals are wrong, on simulated detectors whose true difference is known.

Every trial draws new test images and new seeds, and puts the detections through the real scorer and interval.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aerodet.datasets.records import Record
from aerodet.evaluation.bootstrap import draw_resamples, resampled_scores
from aerodet.evaluation.difference import Runs, difference
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.tables import Detections

CLASSES = ("common", "rare")
SIDE = 20


@dataclass(frozen=True)
class Case:
    """Skills are in logits of the chance to find an object.

    Args:
        seeds: Runs of each row.
        seed_spread: The deviation of a run's skill from its row's.
        gain: The second row's extra skill.
        taste: The deviation of a row's skill from image to image, which all its runs share.
    """

    seeds: int
    seed_spread: float
    gain: float = 0.0
    taste: float = 0.0


CASES = {
    "only the seed differs, 2 seeds": Case(2, 0.15),
    "only the seed differs, 3 seeds": Case(3, 0.15),
    "only the seed differs, 5 seeds": Case(5, 0.15),
    "only the seed differs, 3 seeds of equal skill": Case(3, 0.0),
    "only the seed differs, 3 seeds far apart": Case(3, 0.5),
    "equally good, on different images, 3 seeds": Case(3, 0.15, taste=1.0),
    "equally good, on different images, 1 run": Case(1, 0.0, taste=1.0),
    "a real gain, 3 seeds": Case(3, 0.15, gain=0.6),
}


def draw_images(random, count):
    """Return records with objects side by side, and how hard each object is. Images differ in both."""
    records, hardness = [], []
    for number in range(count):
        objects = 1 + random.poisson(random.gamma(2, 3))
        boxes = np.array([[3 * SIDE * place, 0, SIDE, SIDE] for place in range(objects)], float)
        labels, kinds = (random.random(objects) < 0.25).astype(int), np.zeros(objects, np.int8)
        records.append(Record(str(number), Path(), 3 * SIDE * objects, 4 * SIDE, boxes, labels, kinds))
        hardness.append(random.normal(0, 0.8) + random.normal(0, 1, objects))
    return records, hardness


def detect(random, records, hardness, skills):
    """Return one run's detections: a box for each object, which lies beside it where the run fails."""
    counts = [len(each) for each in hardness]
    evidence = np.repeat(skills, counts) - np.concatenate(hardness) + random.logistic(size=sum(counts))
    boxes = np.concatenate([record.boxes for record in records]) + random.normal(0, 1.2, (sum(counts), 4))
    boxes[evidence < 0, 1] += 2 * SIDE
    scores = 1 / (1 + np.exp(-evidence / 2 - random.normal(size=sum(counts))))
    parts = [slice(end - count, end) for count, end in zip(counts, np.cumsum(counts))]
    return [Detections(boxes[part], scores[part], record.labels) for part, record in zip(parts, records)]


def trial(random, case, protocol, repeats):
    """Return the AP50 of two rows' runs on new images."""
    images = repeats.shape[1]
    records, hardness = draw_images(random, images)
    whole_then_resampled = np.vstack([np.ones(images, int), repeats])
    rows = []
    for gain in (0, case.gain):
        skills = 0.5 + gain + random.normal(0, case.taste, images)
        offsets = random.normal(0, case.seed_spread, case.seeds)
        runs = [detect(random, records, hardness, skills + offset) for offset in offsets]
        scores = np.stack(
            [resampled_scores(protocol, records, run, CLASSES, whole_then_resampled)["AP50"] for run in runs]
        )
        rows.append(Runs(scores[:, 0], scores[:, 1:]))
    return rows


def called_different(case, trials, images, resamples, protocol="visdrone", seed=0):
    """Return the share of trials whose interval excludes zero, and that share if seeds were left out of it."""
    random, repeats, calls = np.random.default_rng(seed), draw_resamples(images, resamples), []
    at_iou_50 = replace(get_protocol(protocol), thresholds=(0.5,))
    for _ in range(trials):
        rows = trial(random, case, at_iou_50, repeats)
        means = [Runs(row.scores.mean(keepdims=True), row.resampled.mean(0, keepdims=True)) for row in rows]
        calls.append([not difference(*pair, images).includes_zero for pair in (rows, means)])
    return np.mean(calls, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--images", type=int, default=60)
    parser.add_argument("--resamples", type=int, default=60)
    parser.add_argument("--protocol", default="visdrone")
    args = parser.parse_args()
    print(f"AP50 called different, in {args.trials:,} trials on {args.images} images, by protocol {args.protocol}")
    for seed, (name, case) in enumerate(CASES.items()):
        ours, by_images = called_different(case, args.trials, args.images, args.resamples, args.protocol, seed)
        print(f"{name:48}{ours:6.1%}   (by images alone {by_images:.1%})", flush=True)
