"""Detect objects in images, and save annotated pictures and results."""

import argparse
from pathlib import Path

from aerodet.cli.common import complain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint")
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="images or folders")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--conf", type=float, default=0.25, help="the lowest score to keep (default: 0.25)")
    parser.add_argument("--size", type=int, help="the long side to scale images to (default: as trained)")
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument("--config", help="for a checkpoint that carries none, or has parts of your own")


def run(args: argparse.Namespace) -> int:
    from aerodet.inference.batch import detect_files, plan

    names = plan(args.sources, args.out)

    from aerodet.inference.detector import Detector

    detector = Detector(args.checkpoint, args.config, args.conf, args.size, args.device)
    done, objects = detect_files(detector, names, args.out, complain)
    print(f"{objects:,} objects in {done:,} of {len(names):,} images; pictures and results are in {args.out}")
    return int(done < len(names))
