"""Export a checkpoint to run without PyTorch and OpenMMLab."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_merge_argument, merge_option
from aerodet.errors import AerodetError
from aerodet.outputs import Job, add_overwrite_argument, claim_files, writing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--format", choices=("onnx", "openvino"), required=True)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="PATH", help="NAME.onnx; for OpenVINO, NAME.xml or a folder"
    )
    add_overwrite_argument(parser)
    add_merge_argument(parser)
    parser.add_argument("--int8", action="store_true", help="quantise, calibrating and checking on --data")
    parser.add_argument("--data", type=Path, metavar="ROOT")
    parser.add_argument("--data-format", help="which labels to read, if the folder holds several kinds")
    parser.add_argument(
        "--config",
        help="a config, if the checkpoint carries none; for parts of your own, also their module's name or file",
    )


def _targets(format: str, out: Path) -> list[Path]:
    """Return the files that an export to `out` consists of."""
    if format == "onnx":
        return [out]
    graph = out if out.suffix else out / "model.xml"
    return [graph, graph.with_suffix(".bin")]


def run(args: argparse.Namespace) -> None:
    if args.int8 != bool(args.data):
        raise AerodetError("--int8 and --data go together")
    if args.data_format and not args.data:
        raise AerodetError("--data-format has no effect without --int8 and --data")
    targets = _targets(args.format, args.out)
    with claim_files(targets, Job.of("export", args)), writing(*targets):
        from aerodet.inference.export import export

        report = export(
            args.checkpoint, args.format, args.out, args.data, args.config, args.data_format, merge_option(args)
        )
    print(report)
