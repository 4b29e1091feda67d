"""Train a model."""

import argparse

from aerodet.cli.common import add_run_arguments, add_training_arguments, run_options, training_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped one")
    add_run_arguments(parser)
    add_training_arguments(parser)
    parser.add_argument(
        "--tile", type=int, metavar="SIZE", help="train on crops at full resolution, and score by tiles"
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="continue a run with its own recipe; by default, the latest of this config and data",
    )
    parser.add_argument("--amp", action="store_true", help="mixed precision even on a CPU without bfloat16")
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate with the total batch"
    )


def run(args: argparse.Namespace) -> None:
    from aerodet.engine.jobs import train

    options = run_options(args, tile=args.tile) | training_options(args)
    if args.amp:
        options["optim_wrapper.type"] = "AmpOptimWrapper"
    if args.auto_scale_lr:
        options["auto_scale_lr.enable"] = True
    if args.resume:
        options["resume"] = args.resume == "auto" or args.resume
    train(args.config, **{"launcher": args.launcher, **options, "overwrite": args.overwrite})
