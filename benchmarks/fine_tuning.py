"""Whether fine-tuning the shipped model helps: beside merging its classes, and beside training from scratch."""

import argparse
import subprocess
from dataclasses import replace
from pathlib import Path

from aerodet.datasets.layout import discover
from aerodet.datasets.records import evenly_spread
from aerodet.datasets.splits import read_split
from aerodet.datasets.writing import copy_image, yolo_rows, yolo_yaml
from aerodet.engine.jobs import evaluate
from workspace import aerodet

GROUPS = dict(vehicle=["car", "van", "truck", "bus"], person=["pedestrian", "people"])


def write_data(root, train, test):
    """Write two splits as a YOLO data set. It has no validation split, so `train` holds one out."""
    for name, split in (("train", train), ("test", test)):
        for folder in ("images", "labels"):
            (root / folder / name).mkdir(parents=True)
        for record in split.records:
            copy_image(record, root / "images" / name / record.path.name)
            (root / "labels" / name / f"{record.path.stem}.txt").write_text(yolo_rows(record))
    (root / "data.yaml").write_text(yolo_yaml(dict(train="images/train", test="images/test"), train.classes))
    return root


def report(name, model, data, **options):
    figures = evaluate(None, model, data_root=data, split="test", protocols=["ultralytics"], **options).metrics
    print(f"RESULT {name}: AP50 {figures['ultralytics/AP50']:.3f}, AP {figures['ultralytics/AP']:.3f}", flush=True)


def train_and_report(name, data, minutes, weights, out):
    run = out / name.replace(" ", "_")
    command = aerodet("train", "aerodet_n_visdrone", "--data", data, "--minutes", minutes, "--weights", weights)
    subprocess.run([*command, "--work-dir", run], check=True)
    report(name, run / "best.pth", data)


def joined_classes(args):
    """Every second VisDrone validation frame is trained on, as vehicles and persons, and the others test."""
    rename = {old: new for new, members in GROUPS.items() for old in members}
    split = read_split(discover(args.data), "val").with_classes(list(GROUPS), rename)
    halves = [replace(split, records=split.records[first::2]) for first in (0, 1)]
    data = write_data(args.out / "data", *halves)
    report("merged", args.model, data, merge=GROUPS)
    for minutes in args.minutes:
        train_and_report(f"fine-tuned for {minutes}", data, minutes, args.model, args.out)


def new_domain(args):
    """100 of HIT-UAV's training frames are trained on, and its test split tests."""
    train, test = (read_split(discover(args.data), name) for name in ("train", "test"))
    few = [train.records[place] for place in evenly_spread(len(train.records), 100)]
    data = write_data(args.out / "data", replace(train, records=few), test.with_classes(train.classes))
    for minutes in args.minutes:
        for name, weights in (("fine-tuned", args.model), ("from scratch", "none")):
            train_and_report(f"{name} for {minutes}", data, minutes, weights, args.out)


if __name__ == "__main__":
    cases = {"joined-classes": joined_classes, "new-domain": new_domain}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("data", help="VisDrone's root for the first case, and HIT-UAV's for the second")
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--model", default="aerodet_n_visdrone.pth")
    parser.add_argument("--minutes", type=float, nargs="+", default=[2])
    args = parser.parse_args()
    cases[args.case](args)
