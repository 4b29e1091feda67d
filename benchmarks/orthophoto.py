"""From an orthophoto's file to its boxes, beside SAHI and supervision on Ultralytics with the same weights."""

import time
from pathlib import Path

import cv2
import numpy as np

import harness
import scenes
from aerodet.datasets.layout import discover
from aerodet.datasets.records import evenly_spread
from aerodet.datasets.splits import read_split
from aerodet.evaluation.matching import overlapping
from aerodet.evaluation.tables import Boxes
from aerodet.ops.box_forms import to_sized

TILE, OVERLAP, IOU = 640, 0.2, 0.5
TILED, EVERY_TILE, NO_FLAGS = f"aerodet --tile {TILE}", "aerodet, every tile", "aerodet, no flags"
UNTUNED, HALF = "aerodet, allocator untouched", "aerodet, --half"
CROWDED, EMPTY, FAINT = "A crowded orthophoto", "A mostly empty orthophoto", "A frame at conf 0.001"
CASES = {CROWDED: ("crowded.tif", 0.25), EMPTY: ("empty.tif", 0.25), FAINT: ("frame.png", 0.001)}
CONTENDERS = {
    TILED: list(CASES),
    UNTUNED: [CROWDED],
    HALF: list(CASES),
    EVERY_TILE: [EMPTY],
    NO_FLAGS: [CROWDED, EMPTY],
    "sahi": list(CASES),
    "supervision": list(CASES),
}


def prepare(args, folder):
    """Make the images from the split's frames."""
    records = scenes.of_the_usual_size(read_split(discover(args.data), args.split).records)
    frames = [records[place] for place in evenly_spread(len(records), 15)]
    scenes.write_geotiff(folder / "crowded.tif", scenes.mosaic(frames, 3)[0])
    scenes.write_geotiff(folder / "empty.tif", scenes.mostly_empty(records, 7168, 5120, frames=2))
    cv2.imwrite(str(folder / "frame.png"), scenes.mosaic(frames[:4], 2)[0])


def sahi(args):
    import peer_network

    yolo = peer_network.as_yolo(args.model)
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    yolo.overrides["iou"] = IOU
    tiles = dict(slice_height=TILE, slice_width=TILE, overlap_height_ratio=OVERLAP, overlap_width_ratio=OVERLAP)

    def detect(path, conf):
        model = AutoDetectionModel.from_pretrained(
            "ultralytics", model=yolo, confidence_threshold=conf, device="cpu"
        )
        found = get_sliced_prediction(str(path), model, verbose=0, **tiles).object_prediction_list
        return np.reshape([each.bbox.to_xyxy() for each in found], (-1, 4))

    return detect


def supervision(args):
    import peer_network

    yolo = peer_network.as_yolo(args.model)
    import supervision as sv

    def detect(path, conf):
        def in_tile(tile):
            return sv.Detections.from_ultralytics(yolo(tile, conf=conf, iou=IOU, verbose=False)[0])

        return sv.InferenceSlicer(in_tile, TILE, round(TILE * OVERLAP))(cv2.imread(str(path))).xyxy

    return detect


def aerodet(args):
    from aerodet import Detector
    from aerodet.allocator import reuse_freed_memory

    if args.contender != UNTUNED:
        reuse_freed_memory()  # as the command does, and a program that uses `Detector` may
    tile = None if args.contender == NO_FLAGS else TILE
    detector = Detector(args.model, tile=tile, half=args.contender == HALF, device="cpu")
    detector.predictor.first_look = args.contender != EVERY_TILE
    return lambda path, conf: detector(path, conf=conf).boxes


def contend(args, folder):
    peers = dict(sahi=sahi, supervision=supervision)
    detect = peers[args.contender](args) if args.contender in peers else aerodet(args)
    cv2.imwrite(str(folder / "warm_up.png"), cv2.imread(str(folder / "frame.png"))[:TILE, : 2 * TILE])
    detect(folder / "warm_up.png", 0.25)
    for case in CONTENDERS[args.contender]:
        name, conf = CASES[case]

        def work(name=name, conf=conf):
            np.save(folder / f"{args.contender} {name}.npy", detect(folder / name, conf))

        start = time.process_time()
        harness.measure(case, work, args.repeats, warm_up=0)
        seconds = (time.process_time() - start) / args.repeats
        boxes = np.load(folder / f"{args.contender} {name}.npy")
        print(f"NOTE {case}, {args.contender}: {len(boxes):,} boxes, {seconds:.1f} s of CPU time")


def share_kept(folder):
    """The share of the boxes from every tile of the mostly empty image that are also found after a first look."""
    tables = []
    for contender in (EVERY_TILE, TILED):
        boxes = to_sized(np.load(folder / f"{contender} empty.tif.npy").astype(float))
        zeros = np.zeros(len(boxes), int)
        tables += [Boxes(zeros, zeros, boxes, zeros), zeros]
    pairs = overlapping(*tables)
    return len(np.unique(pairs.found[pairs.iou >= 0.5])) / len(tables[0])


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", help="a VisDrone root")
    parser.add_argument("--split", default="val")
    parser.add_argument("--model", default=harness.ROOT / "checkpoints/aerodet_n_visdrone.pth")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/benchmarks/orthophoto"))
    parser.add_argument("--rounds", type=int, default=3, help="how often the contenders take turns (default: 3)")
    parser.set_defaults(repeats=1)
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    if args.contender:
        contend(args, args.work_dir)
    else:
        prepare(args, args.work_dir)
        harness.compare(list(CONTENDERS), rounds=args.rounds)
        print(f"  The first look keeps {share_kept(args.work_dir):.1%} of the mostly empty orthophoto's boxes")
