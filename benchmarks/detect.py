"""From files to boxes: a checkpoint beside its exports, and by tiles beside SAHI with the same weights."""

import tempfile
from functools import partial
from pathlib import Path

import harness


def sahi(args, images):
    import peer_ultralytics

    # isort: split
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    with tempfile.TemporaryDirectory() as folder:
        yolo = peer_ultralytics.yolo(peer_ultralytics.convert(args.models[0], f"{folder}/model.pt", "n"))
    model = AutoDetectionModel.from_pretrained("ultralytics", model=yolo, confidence_threshold=0.25, device="cpu")
    tiles = dict(slice_height=args.tile, slice_width=args.tile, overlap_height_ratio=0.2, overlap_width_ratio=0.2)
    return lambda: [get_sliced_prediction(image, model, verbose=0, **tiles) for image in images]


def contend(args):
    images = [str(path) for path in sorted(Path(args.images).iterdir())]
    images = images[:: max(len(images) // args.count, 1)][: args.count]
    if args.contender == "sahi":
        work = sahi(args, images)
    else:
        from aerodet import Detector
        from aerodet.media.images import network_input, read_image

        detector = Detector(
            next(m for m in args.models if Path(m).name == args.contender), tile=args.tile, device="cpu"
        )
        work = partial(detector, images)
        if not args.tile:
            inputs = [network_input(read_image(image), detector.predictor.size)[0][None] for image in images]
            network = detector.predictor.runtime
            harness.measure("the network alone", lambda: [network(x, 0.25) for x in inputs], args.repeats)
    harness.measure(f"{len(images)} frames" + f", tiles of {args.tile}" * bool(args.tile), work, args.repeats)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("images", help="a folder")
    parser.add_argument("models", nargs="+", help="a checkpoint, then its exports; with --tile, of yolov8_n_p2")
    parser.add_argument("--tile", type=int, default=0)
    parser.add_argument("--count", type=int, default=20)
    args = parser.parse_args()
    contenders = [*(Path(model).name for model in args.models), *["sahi"] * bool(args.tile)]
    contend(args) if args.contender else harness.compare(contenders)
