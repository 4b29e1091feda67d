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
    parser.add_argument(
        "--captions", nargs="+", default=(), metavar="TEXT", help="one for each model, instead of its path"
    )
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
    from aerodet.analysis.models import PICTURE_SUFFIXES
    from aerodet.inference.sources import plan

    models = [Path(name) for name in args.inputs if name.lower().endswith((".pth", ".pt"))]
    sources = [name for name in args.inputs if Path(name) not in models]
    if not models or not sources:
        raise AerodetError("name at least one checkpoint (.pth or .pt) and one image or folder")
    names = plan(sources, args.out, videos=False)
    targets = {path: f"pictures/{name}" for path, name in names.items()}
    files = [target + suffix for target in targets.values() for suffix in PICTURE_SUFFIXES]
    with claim_folder(args.out, Job.of("heatmap", args), files):
        failures = _draw(models, targets, args)
    print(f"Saved {len(targets) - failures:,} of {len(targets):,} pictures in {args.out / 'pictures'}")
    return int(failures > 0)


def _draw(models: list[Path], targets: dict[Path, str], args: argparse.Namespace) -> int:
    """Save each image's picture under its target's name, and return the number of unreadable images."""
    from aerodet.analysis.heatmap import Explainer, heat_panel
    from aerodet.analysis.models import captions_of, paired_configs, save_picture
    from aerodet.media.drawing import panel_of
    from aerodet.media.images import read_image

    names = captions_of(models, args.captions)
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
        panels, captions = [panel_of(images[explainers[0].pixel_rules])], ["image"]
        for explainer, name in zip(explainers, names):
            panel, count, note = heat_panel(images[explainer.pixel_rules], explainer)
            panels.append(panel)
            captions.append(name if args.captions and count else f"{name}: {note}")
        save_picture(args.out / target, panels, captions)
    return failures
