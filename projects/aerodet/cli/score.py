"""Score result files against labels, with no model, or tell whether two of them differ."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

import aerodet
from aerodet.cli.common import add_format_argument, given
from aerodet.console import note
from aerodet.errors import AerodetError
from aerodet.outputs import Job, add_overwrite_argument, claim_folder

if TYPE_CHECKING:
    from aerodet.datasets.records import Split
    from aerodet.evaluation.tables import Detections

DIFFERENCE_FILE = "difference.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="GT", help="a split's folder, or a COCO JSON file")
    parser.add_argument(
        "results",
        type=Path,
        metavar="RESULTS",
        help="what `detect` or a submission wrote: a folder, .zip, .json or .csv",
    )
    parser.add_argument(
        "other",
        type=Path,
        nargs="?",
        metavar="OTHER",
        help="second results: print how they differ from the first, with a 95%% interval",
    )
    parser.add_argument(
        "--result-classes",
        nargs="+",
        metavar="NAME",
        help="for results without class names: the names in the order of their numbers, or each as NUMBER=NAME",
    )
    parser.add_argument(
        "--protocol",
        metavar="NAME",
        help="visdrone, coco, aitod, tinyperson, ultralytics or ultralytics-8.3 (default: one that fits the data)",
    )
    parser.add_argument("--split", help="which split, if GT holds several")
    add_format_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the evaluator's own figures as one JSON object")
    parser.add_argument("--conf", type=float, help="the breakdown's score threshold (default: 0.25)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="save all tables, the curves and a confusion matrix"
    )
    add_overwrite_argument(parser)


def _check_flags(args: argparse.Namespace) -> None:
    if args.overwrite and not args.out:
        raise AerodetError("--overwrite has no effect without --out")
    if args.conf is not None and args.other:
        raise AerodetError("--conf has no effect on AP50 and AP, by which two results are compared")
    if args.conf is not None and args.json and not args.out:
        raise AerodetError("--conf has no effect on what --json prints; it sets the breakdown, which --out saves")
    if args.conf is not None and not 0 <= args.conf <= 1:
        raise AerodetError(f"--conf must be from 0 to 1, not {args.conf}")


def run(args: argparse.Namespace) -> None:
    from aerodet.evaluation.outcome import REPORT_FILES
    from aerodet.files import output_folder

    _check_flags(args)
    if args.out is None:
        _score(args)
        return
    output_folder(args.out, args.out, args.truth, "--out")
    with claim_folder(args.out, Job.of("score", args), [DIFFERENCE_FILE] if args.other else REPORT_FILES):
        _score(args)


def _read(path: Path, truth: "Split", args: argparse.Namespace) -> list["Detections"]:
    from aerodet.datasets.records import summarise
    from aerodet.evaluation.results import read_results

    names = [name for each in args.result_classes or () for name in each.split(",")]
    detections, problems = read_results(path, truth, names)
    for line in summarise(problems):
        note(f"{path}: {line}" if args.other else line)
    return detections


def _score(args: argparse.Namespace) -> None:
    from aerodet.evaluation.outcome import Outcome
    from aerodet.evaluation.protocols import fitting_protocols, get_protocol
    from aerodet.evaluation.report import to_json
    from aerodet.evaluation.truth import read_truth

    chosen = args.protocol and get_protocol(args.protocol).name
    truth, format = read_truth(args.truth, args.split, args.format)
    protocol = chosen or fitting_protocols(format, truth)[0]
    if args.other:
        _compare(truth, protocol, args)
        return
    detections = _read(args.results, truth, args)
    if args.json and not chosen:
        note(f"protocol {protocol}")
    outcome = Outcome([protocol], truth.records, detections, truth.classes, **given(conf=args.conf))
    report = outcome.report(args.out) if args.out or not args.json else None
    print(to_json(outcome.scores[0].official()) if args.json else report)


def _compare(truth: "Split", protocol: str, args: argparse.Namespace) -> None:
    from aerodet.evaluation.difference import compare_detections
    from aerodet.evaluation.report import table, to_json, write_json

    first, second = (_read(path, truth, args) for path in (args.results, args.other))
    differences = compare_detections(protocol, truth.records, [first], [second], truth.classes)
    if math.isnan(differences["AP50"].value):
        raise AerodetError(
            f"{truth.source}: has no objects that protocol {protocol} counts, so nothing to compare"
        )
    content = dict(truth=args.truth, split=args.split, images=len(truth.records), protocol=protocol)
    content |= dict(aerodet_version=aerodet.__version__, baseline=args.results, other=args.other)
    content |= {key: each.as_dict() for key, each in differences.items()}
    if args.out:
        write_json(args.out / DIFFERENCE_FILE, content)
    if args.json:
        print(to_json(content))
        return
    rows = [
        [key, each.baseline, each.other, f"{each.value:+.4f}", each.interval(1, 4) or "-", each.verdict]
        for key, each in differences.items()
    ]
    split = f", split {args.split}" if args.split else ""
    print(
        f"{args.truth}{split}: {len(truth.records):,} images, protocol {protocol}, aerodet {aerodet.__version__}"
    )
    print(f"A: {args.results}\nB: {args.other}\n")
    print(table(["", "A", "B", "B - A", "95% interval", "verdict"], rows), end="\n\n")
    if unclear := [key for key, each in differences.items() if each.includes_zero]:
        print(f"For {' and '.join(unclear)} the interval includes zero: these images do not show a difference.")
    print(
        "Intervals are paired over images, and hold for these two files. To cover seeds too, use `aerodet sweep`."
    )
