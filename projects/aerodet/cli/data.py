"""Check, draw or convert a data set."""

import argparse
import sys
from pathlib import Path

from aerodet.cli.common import add_format_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    check, show, convert = (
        actions.add_parser(name, help=job.__doc__, description=job.__doc__) for name, job in _ACTIONS.items()
    )
    for action in (check, show, convert):
        action.add_argument(
            "path", type=Path, metavar="PATH", help="a data root, one split, a COCO JSON or a data.yaml"
        )
        add_format_argument(action)
    for action in (check, show):
        action.add_argument("--size", type=int, default=640, help="the image size for training (default: 640)")
        action.add_argument("--out", type=Path, metavar="DIR", help="where pictures go (default: work_dirs/data)")
    check.add_argument("--json", action="store_true", help="print one JSON object; plot only with --out")
    show.add_argument("--count", type=int, default=8, metavar="N", help="default: 8")
    show.add_argument("--split", help="default: train")
    show.add_argument("--config", default="ptcdet_s_visdrone", help="whose augmentation to show")
    convert.add_argument("--to", choices=("coco", "yolo"), required=True)
    convert.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new folder; images are copied into it"
    )


def _out(args: argparse.Namespace) -> Path:
    from aerodet.files import output_folder

    return output_folder(args.out, Path("work_dirs", "data"), args.path, "--out")


def _check(args: argparse.Namespace) -> int:
    """Count images and objects, list every problem, and plot object sizes."""
    from aerodet.analysis.data_check import check
    from aerodet.datasets.layout import discover
    from aerodet.evaluation.report import to_json

    report = check(discover(args.path, args.format), args.size)
    print(to_json(report.as_dict()) if args.json else report.as_text())
    if args.out or not args.json:
        report.plot(path := _out(args) / "object_sizes.png")
        print(f"\nObject sizes are plotted in {path}", file=sys.stderr if args.json else sys.stdout)
    return int(any(problem.error for problem in report.problems))


def _show(args: argparse.Namespace) -> int:
    """Draw labels, and training samples after augmentation."""
    from aerodet.analysis.data_show import show

    options = dict(data_root=str(args.path), data_format=args.format, image_size=args.size)
    count = show(args.config, _out(args), max(args.count, 1), args.split, options)
    print(f"{count} labelled images and {count} augmented samples are in {_out(args)}")
    return 0


def _convert(args: argparse.Namespace) -> int:
    """Write the data set as COCO or YOLO."""
    from aerodet.datasets.convert import convert
    from aerodet.datasets.layout import discover
    from aerodet.datasets.records import raise_errors, summarise

    layout = discover(args.path, args.format)
    splits = {name: layout.readers[name]() for name in layout.splits}
    problems = [problem for split in splits.values() for problem in split.problems]
    raise_errors(problems)
    left_out = convert(splits, args.to, args.out)
    lines = [
        *summarise(problems),
        *(f"{count:,} × {kind.name.lower()} box, not written" for kind, count in left_out.items()),
    ]
    print(
        "\n".join(
            [*lines, f"{sum(len(s.records) for s in splits.values()):,} images are in {args.out} as {args.to}"]
        )
    )
    return 0


_ACTIONS = dict(check=_check, show=_show, convert=_convert)


def run(args: argparse.Namespace) -> int:
    return _ACTIONS[args.action](args)
