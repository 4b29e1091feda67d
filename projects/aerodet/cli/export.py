"""Export a checkpoint to run without PyTorch and OpenMMLab."""

import argparse
from pathlib import Path

from aerodet.errors import AerodetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--format", choices=("onnx", "openvino"), required=True)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="PATH", help="NAME.onnx; for OpenVINO, NAME.xml or a folder"
    )
    parser.add_argument("--int8", action="store_true", help="quantise, calibrating and checking on --data")
    parser.add_argument("--data", type=Path, metavar="ROOT")
    parser.add_argument("--data-format", help="which labels to read, if the folder holds several kinds")
    parser.add_argument("--config", help="for a checkpoint that carries none, or has parts of your own")


def run(args: argparse.Namespace) -> None:
    if args.int8 != bool(args.data):
        raise AerodetError("--int8 and --data go together")
    from aerodet.inference.export import export

    print(export(args.checkpoint, args.format, args.out, args.data, args.config, args.data_format))
