"""Check, draw or convert a data set."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from aerodet.cli.common import add_format_argument
from aerodet.outputs import Job, add_overwrite_argument, claim_files, claim_folder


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
        add_overwrite_argument(action)
    for action in (check, show):
        action.add_argument("--size", type=int, default=640, help="the image size for training (default: 640)")
        action.add_argument("--out", type=Path, metavar="DIR", help="where pictures go (default: work_dirs/data)")
    check.add_argument("--json", action="store_true", help="print one JSON object; plot only with --out")
    show.add_argument("--count", type=int, default=8, metavar="N", help="default: 8")
    show.add_argument("--split", help="default: train")
    show.add_argument("--config", default="ptcdet_s_visdrone", help="whose augmentation to show")
    convert.add_argument("--to", choices=("coco", "yolo"), required=True)
    convert.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a folder; images are copied into it"
    )


def _out(args: argparse.Namespace) -> Path:
    from aerodet.files import output_folder

    return output_folder(args.out, Path("work_dirs", "data"), args.path, "--out")


def _check(args: argparse.Namespace) -> int:
    """Count images and objects, list every problem, and plot object sizes."""
    from aerodet.analysis.data_check import check
    from aerodet.datasets.layout import discover
    from aerodet.evaluation.report import to_json

    layout = discover(args.path, args.format)
    plot = _out(args) / "object_sizes.png" if args.out or not args.json else None
    # Without --out the plot is a by-product, which each check replaces.
    arguments = dict(path=args.path, format=args.format, size=args.size) if args.out else {}
    with claim_files([plot], Job("data check", arguments, args.overwrite)) if plot else nullcontext():
        report = check(layout, args.size)
        print(to_json(report.as_dict()) if args.json else report.as_text())
        if plot:
            report.plot(plot)
            print(f"\nObject sizes are plotted in {plot}", file=sys.stderr if args.json else sys.stdout)
    return int(any(problem.error for problem in report.problems))


def _show(args: argparse.Namespace) -> int:
    """Draw labels, and training samples after augmentation."""
    from aerodet.analysis.data_show import show

    options = dict(data_root=str(args.path), data_format=args.format, image_size=args.size)
    with claim_folder(_out(args), Job.of("data show", args), ["labels", "augmented"]):
        count = show(args.config, _out(args), max(args.count, 1), args.split, options)
    print(f"{count} labelled images and {count} augmented samples are in {_out(args)}")
    return 0


def _convert(args: argparse.Namespace) -> int:
    """Write the data set as COCO or YOLO."""
    from aerodet.datasets.convert import convert, with_train_and_val
    from aerodet.datasets.layout import discover, reading_once
    from aerodet.datasets.records import raise_errors, summarise
    from aerodet.datasets.unused import unused_images

    out = _out(args)
    with reading_once():
        layout = discover(args.path, args.format)
        splits = {name: layout.readers[name]() for name in layout.splits}
        problems = list(dict.fromkeys(problem for split in splits.values() for problem in split.problems))
        raise_errors(problems)
        unused = unused_images(layout, splits.values())
        problems += [problem for problem in unused if not problem.file.resolve().is_relative_to(out.resolve())]
        if args.to == "yolo":
            splits = with_train_and_val(layout, splits)
    left_out = convert(splits, args.to, out, Job.of("data convert", args, dataset=True))
    lines = summarise(problems)
    lines += [f"{count:,} × {kind.name.lower()} box, not written" for kind, count in left_out.items()]
    lines += [f"{name}: {len(s.records):,} images, the {s.made_by}" for name, s in splits.items() if s.made_by]
    if args.to == "yolo" and not {"train", "val"} <= splits.keys():
        lines.append("Ultralytics needs a train and a val split to train, and this data set cannot give both.")
    lines.append(f"{sum(len(split.records) for split in splits.values()):,} images are in {out} as {args.to}")
    print("\n".join(lines))
    return 0


_ACTIONS = dict(check=_check, show=_show, convert=_convert)


def run(args: argparse.Namespace) -> int:
    return _ACTIONS[args.action](args)
