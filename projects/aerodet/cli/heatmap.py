"""Show where checkpoints look, side by side, by Grad-CAM++ or Grad-CAM."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_models_arguments
from aerodet.console import complain
from aerodet.errors import AerodetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="CHECKPOINT... SOURCE",
        help=".pth or .pt files, then images, folders or globs",
    )
    add_models_arguments(parser, "heatmap")
    parser.add_argument("--method", choices=("gradcam++", "gradcam"), default="gradcam++")
    parser.add_argument(
        "--layer",
        nargs="+",
        default=["neck"],
        metavar="NAME",
        help="as `aerodet profile` names them (default: neck)",
    )
    parser.add_argument("--classes", nargs="+", default=(), metavar="NAME", help="explain only these")
    parser.add_argument("--size", type=int, help="the long side that the network sees (default: as trained)")


def run(args: argparse.Namespace) -> int:
    from aerodet.inference.sources import plan

    models = [Path(name) for name in args.inputs if name.lower().endswith((".pth", ".pt"))]
    sources = [name for name in args.inputs if Path(name) not in models]
    if not models or not sources:
        raise AerodetError("name at least one checkpoint (.pth or .pt) and one image or folder")
    planned, failures = plan(sources, args.out), 0

    from aerodet.analysis.heatmap import Explainer, picture
    from aerodet.analysis.models import distinct_names, paired_configs
    from aerodet.media.images import read_image, write_image

    classes = [name for each in args.classes for name in each.split(",")]
    explainers = [
        Explainer(model, args.layer, classes, args.method, args.conf, args.size, config, args.device)
        for model, config in paired_configs(models, args.config)
    ]
    for path, name in planned.items():
        try:
            image = read_image(path)
        except AerodetError as error:
            complain(error)
            failures += 1
            continue
        write_image(args.out / "pictures" / f"{name}.jpg", picture(image, explainers, distinct_names(models)))
    print(f"Saved {len(planned) - failures:,} of {len(planned):,} pictures in {args.out / 'pictures'}")
    return int(failures > 0)
