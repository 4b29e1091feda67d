"""Check that this machine computes and trains the networks rightly, and how fast. It needs no data."""

import argparse
from pathlib import Path

from aerodet.errors import AerodetError
from aerodet.outputs import Job, claim_files

_PARTS = ("gradients", "speed", "training")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: CUDA if it is there)")
    parser.add_argument(
        "--only", nargs="+", choices=_PARTS, default=_PARTS, help="the parts to run (default: all)"
    )
    parser.add_argument(
        "--models", nargs="+", default=(), metavar="NAME", help="the shipped networks to compare and to time"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("aerodet-selftest.json"),
        metavar="FILE",
        help="the report, to attach to a bug report (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    if args.models and set(args.only) == {"training"}:
        raise AerodetError("--models has no effect with --only training")
    with claim_files([args.out], Job("selftest")):  # any self-test may replace an earlier one
        from aerodet.analysis.selftest.run import selftest

        results = selftest(args.device, args.only, args.models, args.out)
    if failed := [result for result in results if result.status == "FAILED"]:
        raise AerodetError(f"{len(failed)} of {len(results)} checks failed. Attach {args.out} to a bug report.")
    print(f"\nNo check failed. Saved {args.out}")
