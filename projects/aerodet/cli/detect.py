"""Detect objects in images and videos, and save results and annotated pictures."""

import argparse
from pathlib import Path

from aerodet.cli.common import add_detector_arguments, detector_options
from aerodet.console import complain, note
from aerodet.errors import AerodetError
from aerodet.outputs import Job, add_overwrite_argument, claim_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a checkpoint or an exported model")
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="images, videos, folders or globs")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_overwrite_argument(parser)
    formats = ("visdrone", "coco", "yolo", "csv", "geojson")
    parser.add_argument(
        "--format", choices=formats, action="append", help="of the results; repeatable (default: visdrone)"
    )
    parser.add_argument("--no-pictures", action="store_true", help="save no annotated pictures or videos")
    parser.add_argument("--track", action="store_true", help="give the objects in videos ids, and count each once")
    parser.add_argument(
        "--every-frame",
        action="store_true",
        help="with --track, run the network on all frames (default: on up to 16 a second, interpolating between)",
    )
    parser.add_argument(
        "--as-tested",
        action="store_true",
        help="give the boxes that `aerodet test` scores, with several classes for one object",
    )
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from aerodet.files import printable
    from aerodet.inference.batch import detect_files, planned_files
    from aerodet.inference.detector import Detector
    from aerodet.inference.plan import Plan
    from aerodet.inference.sources import is_video, plan

    def tell(chosen: Plan, path: Path) -> None:
        why = ", chosen for" if chosen.automatic else ", starting with"
        tqdm.write(printable(f"Looking at {chosen.describe()}{why} {path.name}"))

    names, formats, pictures = plan(args.sources, args.out), args.format or ["visdrone"], not args.no_pictures
    if args.every_frame and not args.track:
        raise AerodetError("--every-frame has no effect without --track, as every frame is looked at anyway")
    if args.track and args.as_tested:
        raise AerodetError("--track needs one box for each object, so it does not go with --as-tested")
    if args.track and not any(map(is_video, names)):
        raise AerodetError(f"--track has no effect, since {', '.join(args.sources[:3])} holds no video")
    with claim_folder(args.out, Job.of("detect", args), planned_files(names, formats, pictures)):
        detector = Detector(args.model, **detector_options(args), as_tested=args.as_tested)
        print(f"Keeping scores above {detector.conf:.3g}: {detector.conf_origin}")
        totals = detect_files(
            detector,
            names,
            args.out,
            complain,
            formats,
            pictures,
            track=args.track,
            every_frame=args.every_frame,
            on_plan=tell,
        )
    if args.overlap is not None and not any(each.tile for each in totals.plans):
        note("--overlap had no effect, since no image needed tiles")
    found = f"{totals.objects:,} objects"
    if totals.untracked_boxes:
        note("in a video, an object has a box in every frame; --track counts it once")
        found = f"{totals.objects + totals.untracked_boxes:,} boxes"
    failed = f"; {len(totals.failures):,} of {len(names):,} files had errors" if totals.failures else ""
    print(f"{found} in {totals.frames:,} frames, saved in {args.out}{failed}")
    return int(bool(totals.failures))
