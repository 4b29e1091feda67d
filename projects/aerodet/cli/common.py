"""Arguments that commands share."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aerodet.errors import AerodetError
from aerodet.outputs import add_overwrite_argument


def add_format_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--format`, for a folder that holds several kinds of labels."""
    choices = ("visdrone", "coco", "voc", "yolo", "labelme", "widerperson")
    parser.add_argument(
        "--format", choices=choices, help="which labels to read, if the folder holds several kinds"
    )


def add_options_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--cfg-options`; `parse_options` reads it."""
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="config values, such as image_size=960 or classes=car,van",
    )


def add_data_arguments(parser: argparse.ArgumentParser, required: bool = False) -> None:
    """Add the flags of a command that reads one data folder itself."""
    parser.add_argument("--data", metavar="ROOT", required=required, help="the data set's folder")
    add_format_argument(parser)


def add_config_data_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command whose data goes into a config; `data_options` reads them."""
    parser.add_argument(
        "--data", metavar="ROOT", action="append", help="the data set's folder; repeat to join several"
    )
    add_format_argument(parser)
    add_pixel_arguments(parser)


def add_pixel_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say how images that are not 8-bit colour are read."""
    parser.add_argument(
        "--pixel-range",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the values that become black and white (default: the model's, or else each image's own)",
    )
    parser.add_argument(
        "--bands",
        type=int,
        nargs="+",
        metavar="N",
        help="the bands of red, green and blue, or one of grey, from 1",
    )


def data_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the settings that the flags of `add_config_data_arguments` stand for."""
    return given(data_root=args.data, data_format=args.format, pixel_range=args.pixel_range, bands=args.bands)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `train` and `test` share; `run_options` reads them."""
    add_config_data_arguments(parser)
    add_overwrite_argument(parser)
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: CUDA if there is a device)")
    parser.add_argument("--work-dir", metavar="DIR", help="where logs and results go")
    add_options_argument(parser)
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)


def add_models_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    """Add the flags of a `command` that draws what several models find."""
    default = Path("work_dirs", command)
    parser.add_argument("--out", type=Path, default=default, metavar="DIR", help=f"default: {default}")
    parser.add_argument("--conf", type=float, default=0.25, help="the lowest score that counts (default: 0.25)")
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument(
        "--config",
        nargs="+",
        default=(),
        help="one for each model, if any has parts of your own; 'none' for its own",
    )


def add_half_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--half`."""
    parser.add_argument(
        "--half", action="store_true", help="run a checkpoint in 16-bit floats, where that is faster"
    )


def add_scale_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--scale`."""
    parser.add_argument("--scale", choices=("n", "s", "m"), help="the model's size (default: the config's)")


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `train` and `sweep` share; `training_options` reads them."""
    parser.add_argument("--epochs", type=int, metavar="N")
    parser.add_argument("--batch", type=int, metavar="N", help="images per batch and process")
    parser.add_argument("--minutes", type=float, metavar="M", help="fit the schedule to this much training time")
    add_scale_argument(parser)
    parser.add_argument(
        "--weights",
        metavar="FILE",
        help="start from an aerodet, MMYOLO or Ultralytics checkpoint; 'none' for scratch",
    )


def training_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the settings that the flags of `add_training_arguments` stand for."""
    options = given(epochs=args.epochs, batch_size=args.batch, minutes=args.minutes, model_scale=args.scale)
    if args.weights:
        options["weights"] = None if args.weights.lower() == "none" else args.weights
    return options


def add_merge_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--merge`; `merge_option` reads it."""
    parser.add_argument(
        "--merge",
        nargs="+",
        action="extend",
        metavar="NAME=CLASS,CLASS",
        help="join classes into new ones, such as vehicle=car,van,truck,bus; the others stay",
    )


def merge_option(args: argparse.Namespace) -> dict[str, list[str]] | None:
    """Return the new classes that `--merge` names, each with its members."""
    merge: dict[str, list[str]] = {}
    for name, members in pairs(args.merge or (), "--merge"):
        merge.setdefault(name.strip(), []).extend(member.strip() for member in members.split(","))
    return merge or None


def given(**flags: Any) -> dict[str, Any]:
    """Return those of `flags` that the user gave."""
    return {key: value for key, value in flags.items() if value is not None}


def pairs(items: Sequence[str], flag: str) -> list[tuple[str, str]]:
    """Return the KEY=VALUE `items` of `flag` as pairs of text."""
    if bad := [item for item in items if "=" not in item]:
        raise AerodetError(f"{flag} takes KEY=VALUE, not {bad[0]!r}")
    return [(key, value) for key, _, value in (item.partition("=") for item in items)]


def parse_options(items: Sequence[str], flag: str = "--cfg-options") -> dict[str, Any]:
    """Return the KEY=VALUE `items` of `flag` as a dict, with the values read as MMEngine reads them."""
    if not items:
        return {}
    from mmengine.config import DictAction  # not for an exported model, which runs without it

    return {key: DictAction._parse_iterable(value) for key, value in pairs(items, flag)}


def run_options(args: argparse.Namespace, **flags: Any) -> dict[str, Any]:
    """Return the config values that `add_run_arguments` and the `flags` that were given stand for."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    own = given(**flags, work_dir=args.work_dir, device=args.device) | data_options(args)
    return parse_options(args.cfg_options) | own


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that are arguments of `Detector`; `detector_options` reads them."""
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
