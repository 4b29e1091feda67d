"""Tracked videos beside `yolo track` with the same weights: time, counts and id switches on simulated flights."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

import flights
import harness
from aerodet.datasets.layout import discover
from aerodet.datasets.records import evenly_spread
from aerodet.datasets.splits import read_split
from aerodet.media.video import read_video

CONTENDERS = [
    "aerodet",
    "aerodet every frame",
    "ultralytics",
    "ultralytics BoT-SORT",
    "trackers BoT-SORT",
]


def _fail(error):
    raise error


def _aerodet(detector, out, every_frame):
    """All that `aerodet detect --track` does once its model is loaded."""
    from aerodet.inference.batch import detect_files

    def track(video):
        detect_files(detector, {video: video.stem}, out, _fail, track=True, every_frame=every_frame)
        rows = np.loadtxt(out / "results" / f"{video.stem}.txt", delimiter=",", ndmin=2).reshape(-1, 10)
        frames = (rows[rows[:, 0] == number + 1] for number in range(flights.FRAMES))
        return [(np.hstack([each[:, 2:4], each[:, 2:4] + each[:, 4:6]]), each[:, 1]) for each in frames]

    return track


def _ultralytics(detector, out, model, **options):
    """All that `yolo track` does once its model is loaded, which includes saving a video, as aerodet does."""
    import peer_network

    yolo = peer_network.as_yolo(model)
    options |= dict(imgsz=detector.predictor.size, iou=detector.predictor.rules.iou, project=out, exist_ok=True)

    def track(video):
        results = yolo.track(video, stream=True, save=True, verbose=False, device="cpu", **options)
        boxes = [each.boxes.numpy() for each in results]
        return [(each.xyxy, each.id) if each.is_track else (np.empty((0, 4)), np.empty(0)) for each in boxes]

    return track


def _trackers(detector):
    """On aerodet's boxes, without saving a video. Its thresholds are lowered to suit small objects' scores."""
    from trackers import BoTSORTTracker

    def track(video):
        tracker = BoTSORTTracker(
            lost_track_buffer=flights.FRAMES,
            track_activation_threshold=detector.conf,
            high_conf_det_threshold=detector.conf,
            minimum_consecutive_frames=3,
            minimum_iou_threshold_first_assoc=0.05,
            minimum_iou_threshold_second_assoc=0.3,
            minimum_iou_threshold_unconfirmed_assoc=0.05,
        )
        found = (tracker.update(each.to_supervision(), each.image) for each in detector.stream(video, conf=0.1))
        return [(each.xyxy[each.tracker_id >= 0], each.tracker_id[each.tracker_id >= 0]) for each in found]

    return track


def _flights(args):
    """Each flight with its kind and its video, which is made once."""
    records = read_split(discover(Path(args.data)), "val").records
    for place in evenly_spread(len(records), args.stills):
        for kind in flights.KINDS:
            flight, video = (
                flights.Flight.over(records[place], kind),
                args.work_dir / f"{records[place].name}_{kind}.mp4",
            )
            if not video.exists():
                flight.save(video)
            yield flight, kind, video


def _still_counts(args, made, size):
    """What the model finds on each still frame, at the video's scale, in the part that the flight passes over."""
    from aerodet import Detector

    detector = Detector(args.model, size=round(size * flights.GROUND[0] / flights.VIEW[0] / 32) * 32, tile=0)
    return [flight.count_seen(detector(flight.ground).boxes) for flight, _, _ in made]


def contend(args, out):
    from aerodet import Detector
    from aerodet.allocator import reuse_freed_memory

    size = Detector(args.model).predictor.size
    detector, made = Detector(args.model, size=size, tile=0, device="cpu"), list(_flights(args))
    if args.contender.startswith("aerodet"):
        reuse_freed_memory()  # as the command does
        track = _aerodet(detector, out, "every frame" in args.contender)
    elif args.contender == "trackers BoT-SORT":
        track = _trackers(detector)
    elif args.contender == "ultralytics BoT-SORT":
        track = _ultralytics(detector, out, args.model, tracker="botsort.yaml")
    else:
        track = _ultralytics(detector, out, args.model)
    detector(next(read_video(made[0][2])).image)
    waiting, tracks, start = [video for _, _, video in made], [], time.process_time()
    work = lambda: tracks.append(track(waiting.pop(0)))
    harness.measure("A tracked 1280×720 video, for each frame", work, len(made) - 1, items=flights.FRAMES)
    cpu = (time.process_time() - start) / len(made) / flights.FRAMES
    print(f"NOTE {args.contender}: {cpu * 1e3:.0f} ms of CPU time a frame")

    counts = [len(np.unique(np.concatenate([ids for _, ids in each]))) for each in tracks]
    scores = [flight.score(each) for (flight, _, _), each in zip(made, tracks)]
    table = np.column_stack([counts, _still_counts(args, made, size), scores])
    for kind in flights.KINDS:
        rows = table[[each == kind for _, each, _ in made]]
        count, still, switches, matched = rows.sum(0)
        print(
            f"NOTE   {args.contender}, {kind}: counts {count} of the stills' {still} ({count / still - 1:+.0%}); "
            f"{switches} id switches in {matched:,} matched boxes; by flight {json.dumps(rows[:, :3].tolist())}"
        )


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", help="a VisDrone root")
    parser.add_argument("--model", default=str(harness.ROOT / "checkpoints/aerodet_n_visdrone.pth"))
    parser.add_argument("--stills", type=int, default=2, help="validation frames, each flown in three ways")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS[1:], default=["ultralytics"], help="the peers")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/benchmarks/flights"))
    args = parser.parse_args()
    if args.contender:
        with tempfile.TemporaryDirectory() as scratch:
            contend(args, Path(scratch))
    else:
        harness.compare(["aerodet", *args.only])
