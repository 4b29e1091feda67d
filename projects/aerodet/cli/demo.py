"""Train a nano PTCDet on synthetic scenes, score it and save annotated pictures."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("demo_out"), metavar="DIR", help="default: demo_out")
    parser.add_argument("--config", default="ptcdet_n_demo", help="default: ptcdet_n_demo")
    parser.add_argument(
        "--minutes", type=float, default=3, metavar="M", help="the most training time (default: 3)"
    )


def run(args: argparse.Namespace) -> None:
    from aerodet.demo import run_demo

    run_demo(args.out, args.config, args.minutes)
