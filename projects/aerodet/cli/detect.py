"""Detect objects in images and videos, and save results and annotated pictures."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_half_argument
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
    parser.add_argument("--conf", type=float, default=0.25, help="the lowest score to keep (default: 0.25)")
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="keep only these")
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
    from aerodet.inference.batch import detect_files, planned_files
    from aerodet.inference.detector import Detector
    from aerodet.inference.sources import plan

    names, formats, pictures = plan(args.sources, args.out), args.format or ["visdrone"], not args.no_pictures
    keys = ("conf", "size", "tile", "overlap", "pixel_range", "bands", "device", "half", "config")
    classes = [name for each in args.classes or () for name in each.split(",")]
    with claim_folder(args.out, Job.of("detect", args), planned_files(names, formats, pictures)):
        detector = Detector(args.model, classes=classes, **{key: getattr(args, key) for key in keys})
        totals = detect_files(detector, names, args.out, complain, formats, pictures)
    saved = f", saved in {args.out}" if totals.frames else ""
    failed = f"; {totals.failures:,} of {len(names):,} files could not be read whole" if totals.failures else ""
    print(f"{totals.objects:,} objects in {totals.frames:,} frames{saved}{failed}")
    return int(totals.failures > 0)
