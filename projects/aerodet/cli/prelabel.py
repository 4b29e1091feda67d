"""Write a model's detections as a data set, to correct in CVAT or Label Studio and to train on."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_detector_arguments, detector_options
from aerodet.console import complain
from aerodet.outputs import Job, add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a checkpoint or an exported model")
    parser.add_argument("sources", nargs="+", metavar="IMAGES", help="images, folders or globs")
    parser.add_argument("--to", choices=("yolo", "coco"), required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="images are copied into it")
    add_overwrite_argument(parser)
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from aerodet.inference.detector import Detector
    from aerodet.inference.prelabel import find_images, prelabel

    images = find_images(args.sources, args.out)
    options = detector_options(args)
    detector = Detector(args.model, **options)
    print(f"Keeping scores above {detector.conf:.3g}: {detector.conf_origin}")
    job = Job.of("prelabel", args, dataset=True)
    split = prelabel(detector, images, args.to, args.out, job, complain, options["classes"])
    failures = len(images) - len(split.records)
    failed = f"; {failures:,} of {len(images):,} images could not be read" if failures else ""
    objects = sum(split.class_counts().values())
    print(f"{objects:,} objects in {len(split.records):,} images, saved in {args.out} as {args.to}{failed}")
    return int(failures > 0)
