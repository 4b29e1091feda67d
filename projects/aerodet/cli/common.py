"""Arguments and console habits that commands share."""

import argparse
import os
import sys
import warnings
from typing import Any

from tqdm import tqdm

from aerodet.errors import AerodetError


def complain(message: object) -> None:
    tqdm.write(f"aerodet: error: {message}", file=sys.stderr)


def quiet_upstream() -> None:
    """Hide the notices that OpenMMLab's use of PyTorch draws; a user can do nothing about them."""
    if not sys.warnoptions:
        for category in (DeprecationWarning, FutureWarning):
            warnings.filterwarnings("ignore", category=category)
        warnings.filterwarnings("ignore", module=r"mm(engine|cv|det|yolo)\b")
        warnings.filterwarnings("ignore", "This DataLoader will create|.*pin_memory|torch.meshgrid|TypedStorage")
        # A 1×1 kernel has two spellings of the same memory layout.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def add_format_argument(parser: argparse.ArgumentParser) -> None:
    choices = ("visdrone", "coco", "voc", "yolo", "widerperson")
    parser.add_argument(
        "--format", choices=choices, help="which labels to read, if the folder holds several kinds"
    )


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", metavar="ROOT", help="the data set's folder")
    add_format_argument(parser)
    parser.add_argument("--work-dir", metavar="DIR", help="where logs and results go")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="config values, such as image_size=960 or classes=car,van",
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)


def run_options(args: argparse.Namespace, **flags: Any) -> dict[str, Any]:
    """The config values that `add_run_arguments` and the `flags` that were given stand for."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    options = {}
    for option in args.cfg_options:
        from mmengine.config import DictAction  # not for an exported model, which runs without it

        key, equals, value = option.partition("=")
        if not equals:
            raise AerodetError(f"--cfg-options takes KEY=VALUE, not {option!r}")
        options[key] = DictAction._parse_iterable(value)
    flags |= dict(data_root=args.data, data_format=args.format, work_dir=args.work_dir)
    return options | {key: value for key, value in flags.items() if value is not None}
