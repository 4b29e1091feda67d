"""Detect objects in images and videos, and save results and annotated pictures."""

import argparse
from pathlib import Path

from aerodet.cli._detector import add_detector_arguments, detector_options
from aerodet.console import complain
from aerodet.outputs import Job, add_overwrite_argument, claim_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a checkpoint or an exported model")
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="images, videos, folders or globs")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_overwrite_argument(parser)
    formats = ("visdrone", "coco", "yolo", "csv")
    parser.add_argument(
        "--format", choices=formats, action="append", help="of the results; repeatable (default: visdrone)"
    )
    parser.add_argument("--no-pictures", action="store_true", help="save no annotated pictures or videos")
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from aerodet.inference.batch import detect_files, planned_files
    from aerodet.inference.detector import Detector
    from aerodet.inference.sources import plan

    names, formats, pictures = plan(args.sources, args.out), args.format or ["visdrone"], not args.no_pictures
    with claim_folder(args.out, Job.of("detect", args), planned_files(names, formats, pictures)):
        detector = Detector(args.model, **detector_options(args))
        totals = detect_files(detector, names, args.out, complain, formats, pictures)
    saved = f", saved in {args.out}" if totals.frames else ""
    failed = f"; {totals.failures:,} of {len(names):,} files could not be read whole" if totals.failures else ""
    print(f"{totals.objects:,} objects in {totals.frames:,} frames{saved}{failed}")
    return int(totals.failures > 0)
