"""The arguments of the commands that run a `Detector`."""

import argparse
from typing import Any

from aerodet.cli.common import add_half_argument, add_merge_argument, add_pixel_arguments, merge_option


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that are arguments of `Detector`; `detector_options` reads them."""
    parser.add_argument("--conf", type=float, help="the lowest score to keep (default: the model's, or else 0.25)")
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="keep only these")
    add_merge_argument(parser)
    parser.add_argument("--size", type=int, help="the long side that the network sees (default: by the image)")
    parser.add_argument(
        "--tile", type=int, metavar="SIZE", help="look at tiles; 0 for none (default: by the image)"
    )
    parser.add_argument("--overlap", type=float, help="of tiles, as a share of their side (default: the model's)")
    add_pixel_arguments(parser)
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add_half_argument(parser)
    parser.add_argument(
        "--config",
        help="a config, if the checkpoint carries none; for parts of your own, also their module's name or file",
    )


def detector_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `Detector` that the flags of `add_detector_arguments` stand for."""
    keys = ("conf", "size", "tile", "overlap", "pixel_range", "bands", "device", "half", "config")
    classes = [name for each in args.classes or () for name in each.split(",")]
    return {key: getattr(args, key) for key in keys} | dict(classes=classes, merge=merge_option(args))
