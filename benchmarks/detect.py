"""From files to boxes: a checkpoint beside its exports."""

from functools import partial
from pathlib import Path

import harness


def contend(args):
    from aerodet import Detector
    from aerodet.media.images import network_input, read_image

    images = [str(path) for path in sorted(Path(args.images).iterdir())]
    images = images[:: max(len(images) // args.count, 1)][: args.count]
    detector = Detector(next(m for m in args.models if Path(m).name == args.contender), device="cpu")
    inputs = [network_input(read_image(image), detector.predictor.size)[0][None] for image in images]
    network = detector.predictor.runtime
    harness.measure("the network alone", lambda: [network(x, 0.25) for x in inputs], args.repeats)
    harness.measure(f"{len(images)} frames", partial(detector, images), args.repeats)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("images", help="a folder")
    parser.add_argument("models", nargs="+", help="a checkpoint, then its exports")
    parser.add_argument("--count", type=int, default=20)
    args = parser.parse_args()
    contend(args) if args.contender else harness.compare([Path(model).name for model in args.models])
