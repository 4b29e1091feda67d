"""Draw several models' hits, misses and false alarms on the same labelled images."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_data_arguments, add_models_arguments, given
from aerodet.errors import AerodetError
from aerodet.outputs import Job, add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="checkpoints or exported models")
    add_data_arguments(parser, required=True)
    add_models_arguments(parser, "compare")
    parser.add_argument(
        "--captions", nargs="+", default=(), metavar="TEXT", help="one for each model, instead of its path"
    )
    add_overwrite_argument(parser)
    parser.add_argument("--split", help="default: the one that the first model is tested on")
    parser.add_argument("--images", nargs="+", default=(), metavar="NAME", help="these images of the split")
    parser.add_argument("--count", type=int, metavar="N", help="or this many, spread over it (default: 8)")
    parser.add_argument("--protocol", metavar="NAME", help="whose truths count (default: the first model's)")
    parser.add_argument("--size", type=int, help="the long side that the networks see (default: as trained)")


def run(args: argparse.Namespace) -> None:
    from aerodet.analysis.compare import compare

    if args.images and args.count is not None:
        raise AerodetError("--count has no effect with --images; give one of them")
    if args.count is not None and args.count < 1:
        raise AerodetError(f"--count must be at least 1, not {args.count}")
    if args.out.resolve().is_relative_to(Path(args.data).resolve()):
        raise AerodetError(f"{args.out}: would write into the data folder {args.data}; choose another with --out")
    keys = ("images", "count", "split", "format", "protocol", "conf", "device", "size", "captions")
    options = given(**{key: getattr(args, key) for key in keys})
    print(compare(args.models, Path(args.data), args.out, Job.of("compare", args), configs=args.config, **options))
    print(f"The pictures are in {args.out}")
