"""Count a model's parameters and operations, and measure its latency and memory, in all and per part."""

import argparse
import contextlib
import sys

from aerodet.cli import common
from aerodet.errors import AerodetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file or name")
    parser.add_argument(
        "--size", type=int, nargs="+", metavar="N", help="a side, or height and width (default: the config's)"
    )
    common.add_scale_argument(parser)
    parser.add_argument("--depth", type=int, default=2, metavar="N", help="levels of parts to list (default: 2)")
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    common.add_options_argument(parser)


def run(args: argparse.Namespace) -> None:
    from aerodet.analysis.cost import as_text, profile
    from aerodet.evaluation.report import to_json
    from aerodet.ops.deform_conv import use_backend
    from aerodet.spec.config import load_config
    from aerodet.spec.model import network_size
    from aerodet.spec.options import require_model_options

    options = common.parse_options(args.cfg_options) | common.given(model_scale=args.scale)
    require_model_options(options, "profile")
    with contextlib.redirect_stdout(sys.stderr):  # MMEngine logs to stdout
        cfg = load_config(args.config, **options)
        use_backend(cfg.get("deform_backend"))
        size = network_size(cfg.to_dict())
        if not args.size and not size:
            raise AerodetError(
                f"{args.config}: its test pipeline does not say an image size; give one with --size"
            )
        sides = args.size or [size]
        costs = profile(cfg.model, (sides[0], sides[-1]), args.device, args.depth)
    print(to_json(costs) if args.json else as_text(costs))
