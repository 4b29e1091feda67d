"""Train and score every row of a study, and write its tables and curves."""

import argparse
from pathlib import Path

from aerodet.cli import common
from aerodet.outputs import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", help="a study file, or the name of a shipped one")
    common.add_config_data_arguments(parser)
    add_overwrite_argument(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: work_dirs/STUDY")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="runs of each row (default: 1)")
    common.add_training_arguments(parser)
    parser.add_argument("--protocol", metavar="NAME", help="to score by (default: the study's)")
    parser.add_argument("--split", help="the split to report (default: the config's test split)")
    parser.add_argument("--baseline", metavar="ROW", help="to compare with (default: the study's, or the first)")
    parser.add_argument(
        "--captions", nargs="+", action="extend", default=[], metavar="ROW=TEXT", help="for tables and curves"
    )
    parser.add_argument("--rows", nargs="+", default=(), metavar="NAME", help="only these")
    parser.add_argument(
        "--results",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=PATH",
        help="add a row from another detector's result files; repeat a name for more seeds",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, metavar="N", help="runs at once (default: one a GPU, or one on a CPU)")
    where.add_argument(
        "--slurm", nargs="*", metavar="KEY=VALUE", help="submit the runs, with these submitit parameters"
    )
    parser.add_argument("--dry-run", action="store_true", help="list what would run, and write nothing")
    common.add_options_argument(parser)


def run(args: argparse.Namespace) -> int:
    from aerodet.analysis.sweep.run import sweep

    options = common.parse_options(args.cfg_options) | common.training_options(args)
    options |= common.data_options(args) | common.given(protocols=args.protocol)
    results: dict[str, list[str]] = {}
    for name, path in common.pairs(args.results, "--results"):
        results.setdefault(name, []).append(path)
    slurm = None if args.slurm is None else common.parse_options(args.slurm, "--slurm")
    failures = sweep(
        args.study,
        args.out,
        args.seeds,
        args.rows,
        results,
        args.jobs,
        slurm,
        args.dry_run,
        args.overwrite,
        args.split,
        args.baseline,
        dict(common.pairs(args.captions, "--captions")),
        **options,
    )
    return int(bool(failures))
