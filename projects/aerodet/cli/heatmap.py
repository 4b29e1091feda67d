"""Show where checkpoints look, side by side, by Grad-CAM++ or Grad-CAM."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_models_arguments
from aerodet.console import complain
from aerodet.errors import AerodetError
from aerodet.outputs import Job, add_overwrite_argument, claim_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="CHECKPOINT... SOURCE",
        help=".pth or .pt files, then images, folders or globs",
    )
    add_models_arguments(parser, "heatmap")
    add_overwrite_argument(parser)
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
    names = plan(sources, args.out, videos=False)
    targets = {path: f"pictures/{name}.jpg" for path, name in names.items()}
    with claim_folder(args.out, Job.of("heatmap", args), targets.values()):
        failures = _draw(models, targets, args)
    print(f"Saved {len(targets) - failures:,} of {len(targets):,} pictures in {args.out / 'pictures'}")
    return int(failures > 0)


def _draw(models: list[Path], targets: dict[Path, str], args: argparse.Namespace) -> int:
    """Save each image's picture under its target's name, and return the number of unreadable images."""
    from aerodet.analysis.heatmap import Explainer, picture
    from aerodet.analysis.models import distinct_names, paired_configs
    from aerodet.media.images import read_image, write_image

    classes = [name for each in args.classes for name in each.split(",")]
    explainers = [
        Explainer(model, args.layer, classes, args.method, args.conf, args.size, config, args.device)
        for model, config in paired_configs(models, args.config)
    ]
    failures = 0
    for path, target in targets.items():
        try:
            images = {rules: read_image(path, rules) for rules in {each.pixel_rules for each in explainers}}
        except AerodetError as error:
            complain(error)
            failures += 1
            continue
        seen = [images[each.pixel_rules] for each in explainers]
        write_image(args.out / target, picture(seen, explainers, distinct_names(models)))
    return failures
