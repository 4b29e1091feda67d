"""The time of a frame for several models: checkpoints, their exports, or one model at several sizes."""

from functools import partial
from pathlib import Path

import harness


def contend(args):
    from aerodet import Detector
    from aerodet.media.images import network_input, read_image

    files = [str(path) for path in sorted(Path(args.images).iterdir())]
    files = files[:: max(len(files) // args.count, 1)][: args.count]
    model, _, size = next(each for each in args.models if Path(each).name == args.contender).partition("@")
    detector = Detector(model, size=int(size) if size else None, device="cpu")
    frames = [read_image(file) for file in files]
    inputs = [network_input(frame, detector.predictor.size)[0][None] for frame in frames]
    measure = partial(harness.measure, repeats=args.repeats, items=len(files))
    measure("The network alone", lambda: [detector.predictor.runtime(x, 0.25) for x in inputs])
    measure("Frame to boxes", lambda: [detector(frame) for frame in frames])
    measure("File to boxes", partial(detector, files))


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("images", help="a folder")
    parser.add_argument("models", nargs="+", metavar="MODEL[@SIZE]", help="ratios are to the first")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.set_defaults(repeats=1)
    args = parser.parse_args()
    if args.contender:
        contend(args)
    else:
        harness.compare([Path(model).name for model in args.models], rounds=args.rounds)
