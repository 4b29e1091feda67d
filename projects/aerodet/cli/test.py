"""Score a checkpoint or an exported model."""

import argparse

from aerodet.cli.common import add_half_argument, add_run_arguments, run_options
from aerodet.errors import AerodetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help="a config file or name (default: what the model carries)")
    parser.add_argument("model", help="a checkpoint or an exported model")
    add_run_arguments(parser)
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


def run(args: argparse.Namespace) -> None:
    from aerodet.inference.loading import is_exported

    options = run_options(
        args, split=args.split, protocols=args.protocol, submission=args.submission, tile=args.tile
    )
    if args.config is None or is_exported(args.model):
        from aerodet.inference.score_model import score_model

        if args.out or args.show or args.show_dir or args.tta or args.launcher != "none":
            raise AerodetError("--out, --show, --show-dir, --tta and --launcher need a config and a checkpoint")
        score_model(args.model, args.config, half=args.half, **options)
        return
    if args.half:
        raise AerodetError("--half takes the checkpoint alone: leave the config out")
    from aerodet.engine.jobs import test

    if args.out and not args.out.endswith((".pkl", ".pickle")):
        raise AerodetError(f"{args.out}: --out must end in .pkl")
    if args.show or args.show_dir:
        drawing = dict(draw=True, show=args.show, wait_time=args.wait_time, test_out_dir=args.show_dir)
        options["default_hooks.visualization"] = drawing
    test(args.config, args.model, launcher=args.launcher, tta=args.tta, dump=args.out, **options)
