"""Detect objects in images and videos, and save results and annotated pictures."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_half_argument
from aerodet.console import complain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a checkpoint or an exported model")
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="images, videos, folders or globs")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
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
    parser.add_argument("--overlap", type=float, default=0.2, help="the share of a tile's side (default: 0.2)")
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add_half_argument(parser)
    parser.add_argument("--config", help="for a checkpoint that carries none, or has parts of your own")


def run(args: argparse.Namespace) -> int:
    from aerodet.inference.batch import detect_files
    from aerodet.inference.detector import Detector
    from aerodet.inference.sources import plan

    names = plan(args.sources, args.out)
    options = {key: getattr(args, key) for key in ("conf", "size", "tile", "overlap", "device", "half", "config")}
    classes = [name for each in args.classes or () for name in each.split(",")]
    detector = Detector(args.model, classes=classes, **options)
    totals = detect_files(detector, names, args.out, complain, args.format or ["visdrone"], not args.no_pictures)
    failed = f"; {totals.failures:,} of {len(names):,} files could not be read" if totals.failures else ""
    print(f"{totals.objects:,} objects in {totals.frames:,} frames, saved in {args.out}{failed}")
    return int(totals.failures > 0)
