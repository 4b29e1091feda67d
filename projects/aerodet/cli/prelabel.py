"""Write a model's detections as a data set, to correct in CVAT or Label Studio and to train on."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_half_argument
from aerodet.console import complain
from aerodet.outputs import Job, add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a checkpoint or an exported model")
    parser.add_argument("sources", nargs="+", metavar="IMAGES", help="images, folders or globs")
    parser.add_argument("--to", choices=("yolo", "coco"), required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="images are copied into it")
    add_overwrite_argument(parser)
    parser.add_argument("--conf", type=float, default=0.25, help="the lowest score to keep (default: 0.25)")
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="label only these")
    parser.add_argument("--size", type=int, help="the long side that the network sees (default: as trained)")
    parser.add_argument(
        "--tile", type=int, metavar="SIZE", help="also look at tiles; 0 for none (default: as trained)"
    )
    parser.add_argument("--overlap", type=float, help="of tiles, as a share of their side (default: the model's)")
    parser.add_argument(
        "--pixel-range",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the values that become black and white (default: the model's, or else each image's own)",
    )
    parser.add_argument(
        "--bands",
        type=int,
        nargs="+",
        metavar="N",
        help="the bands of red, green and blue, or one of grey, counted from 1 (default: the model's)",
    )
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add_half_argument(parser)
    parser.add_argument(
        "--config",
        help="a config, if the checkpoint carries none; for parts of your own, also their module's name or file",
    )


def run(args: argparse.Namespace) -> int:
    from aerodet.inference.detector import Detector
    from aerodet.inference.prelabel import find_images, prelabel

    images = find_images(args.sources, args.out)
    flags = ("conf", "size", "tile", "overlap", "pixel_range", "bands", "device", "half", "config")
    classes = [name for each in args.classes or () for name in each.split(",")]
    detector = Detector(args.model, classes=classes, **{flag: getattr(args, flag) for flag in flags})
    job = Job.of("prelabel", args, dataset=True)
    split = prelabel(detector, images, args.to, args.out, job, complain, classes)
    failures = len(images) - len(split.records)
    failed = f"; {failures:,} of {len(images):,} images could not be read" if failures else ""
    objects = sum(split.class_counts().values())
    print(f"{objects:,} objects in {len(split.records):,} images, saved in {args.out} as {args.to}{failed}")
    return int(failures > 0)
