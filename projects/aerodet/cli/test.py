"""Score a checkpoint or an exported model."""

import argparse

from aerodet.cli.common import (
    add_half_argument,
    add_merge_argument,
    add_run_arguments,
    given,
    merge_option,
    run_options,
)
from aerodet.errors import AerodetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help="a config file or name (default: what the model carries)")
    parser.add_argument("model", help="a checkpoint or an exported model")
    parser.add_argument(
        "--config",
        dest="parts",
        metavar="NAME",
        help="the same, or the module or file that defines parts of your own",
    )
    add_run_arguments(parser)
    parser.add_argument("--size", type=int, help="the long side that the network sees (default: as trained)")
    parser.add_argument("--overlap", type=float, help="of tiles, as a share of their side (default: as trained)")
    parser.add_argument(
        "--tile", type=int, metavar="SIZE", help="also look at tiles; 0 for none (default: as trained)"
    )
    parser.add_argument("--split", help="the split to score, such as test-dev (default: the config's)")
    parser.add_argument(
        "--protocol", nargs="+", metavar="NAME", help="the protocols to score by (default: the config's)"
    )
    parser.add_argument(
        "--submission", metavar="PATH", help="save results for the VisDrone server, as a .zip or a folder"
    )
    parser.add_argument("--out", metavar="FILE.pkl", help="save the predictions for MMDetection's analysis tools")
    parser.add_argument("--show", action="store_true", help="show the predictions in a window")
    parser.add_argument(
        "--show-dir", metavar="DIR", help="save painted images, below the run's folder if relative"
    )
    parser.add_argument("--wait-time", type=float, default=2, help="seconds that --show gives each image")
    parser.add_argument("--tta", action="store_true", help="also run each image mirrored, and merge the boxes")
    add_half_argument(parser)
    add_merge_argument(parser)


def run(args: argparse.Namespace) -> None:
    from aerodet.engine.jobs import test

    if args.config and args.parts:
        raise AerodetError("name the config once: before the model, or with --config")
    options = run_options(args, protocols=args.protocol, tile=args.tile)
    options |= given(
        **{"test_cfg.overlap": args.overlap}, image_size=args.size, dump=args.out, merge=merge_option(args)
    )
    keys = ("launcher", "split", "submission", "tta", "half", "show", "show_dir", "wait_time", "overwrite")
    test(args.config or args.parts, args.model, **options | {key: getattr(args, key) for key in keys})
