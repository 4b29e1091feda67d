"""Score result files against labels, with no model."""

import argparse
import sys
from pathlib import Path

from aerodet.cli.common import add_format_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="GT", help="a split's folder, or a COCO JSON file")
    parser.add_argument(
        "results", type=Path, metavar="RESULTS", help="a VisDrone result folder, or a COCO result JSON"
    )
    parser.add_argument(
        "--protocol",
        metavar="NAME",
        help="visdrone, coco, aitod, tinyperson, ultralytics or ultralytics-8.3 (default: one that fits the data)",
    )
    parser.add_argument("--split", help="which split, if GT holds several")
    add_format_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the evaluator's own figures as one JSON object")
    parser.add_argument("--conf", type=float, default=0.25, help="the breakdown's score threshold (default: 0.25)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="save all tables, the curves and a confusion matrix"
    )


def run(args: argparse.Namespace) -> None:
    from aerodet.datasets.records import summarise
    from aerodet.evaluation.outcome import Outcome
    from aerodet.evaluation.protocols import fitting_protocols, get_protocol
    from aerodet.evaluation.report import to_json
    from aerodet.evaluation.results import read_results
    from aerodet.evaluation.truth import read_truth

    chosen = args.protocol and get_protocol(args.protocol).name
    truth, format = read_truth(args.truth, args.split, args.format)
    protocol = chosen or fitting_protocols(format, truth)[0]
    detections, problems = read_results(args.results, truth)
    for line in summarise(problems) + [f"protocol {protocol}"] * (args.json and not chosen):
        print(f"note: {line}", file=sys.stderr)
    outcome = Outcome([protocol], truth.records, detections, truth.classes, args.conf)
    report = outcome.report(args.out) if args.out or not args.json else None
    print(to_json(outcome.scores[0].official()) if args.json else report)
