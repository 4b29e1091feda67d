"""Every command and the Python API, on few, many and crowded images. There is no peer: this finds the worst."""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import harness
from aerodet.media.images import fit, list_images, read_image
from workspace import aerodet

CASES = {
    "1 × 320 px × 10": (1, 320, 10),
    "1,000 × 320 px × 10": (1000, 320, 10),
    "8 × 1,536 px × 3,000": (8, 1536, 3000),
}


def write_split(split, photos, count, size, boxes):
    """Real pictures with random labels."""
    rng, pictures = np.random.default_rng(0), [fit(read_image(path), size) for path in photos]
    for folder in ("images", "annotations"):
        (split / folder).mkdir(parents=True)
    for number in range(count):
        cv2.imwrite(f"{split}/images/{number}.jpg", picture := pictures[number % len(pictures)])
        corners = rng.integers(np.array(picture.shape[1::-1]) - 24, size=(boxes, 2))
        rest = rng.integers([4, 4, 1, 1, 0, 0], [24, 24, 2, 11, 1, 1], (boxes, 6))
        np.savetxt(split / f"annotations/{number}.txt", np.hstack([corners, rest]), "%d", ",")


def commands(model, data, size, out):
    images, sized = data / "val/images", ["--cfg-options", f"image_size={size}"]
    training = ["yolov8_n_visdrone", "--data", data, "--epochs", 1, "--batch", 2 if size > 640 else 8, *sized]
    api = f"import aerodet, glob; aerodet.Detector({str(model)!r}, size={size})(glob.glob('{images}/*'))"
    return {
        "data check": aerodet("data", "check", data, "--out", out / "check"),
        "data convert": aerodet("data", "convert", data, "--to", "coco", "--out", out / "coco"),
        "data show": aerodet("data", "show", data, "--size", size, "--out", out / "show"),
        "tools/train.py": [sys.executable, harness.ROOT / "tools/train.py", *training, "--work-dir", out / "run"],
        "test": aerodet("test", model, "--data", data, "--work-dir", out, "--submission", out / "found", *sized),
        "score": aerodet("score", data / "val", out / "found"),
        "detect": aerodet("detect", model, images, "--size", size, "--out", out / "detect"),
        "Detector": [sys.executable, "-c", api],
        "compare": aerodet("compare", model, model, "--data", data, "--out", out / "compare"),
        "heatmap": aerodet("heatmap", model, images / "0.jpg", "--size", size, "--out", out / "heat"),
        "sweep --dry-run": aerodet("sweep", "cpdd_modules", "--data", data, "--dry-run", "--out", out / "sweep"),
    }


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("images", type=Path, help="a folder of 40 photos or more")
    parser.add_argument("checkpoint", type=Path, help="trained on VisDrone's classes")
    args = parser.parse_args()
    if not args.contender:
        sys.exit(harness.compare(list(CASES)))
    with tempfile.TemporaryDirectory() as scratch:
        count, size, boxes = CASES[args.contender]
        photos = list_images(args.images)
        for split, own in dict(train=photos[:20], val=photos[-20:]).items():
            write_split(Path(scratch, "data", split), own, count, size, boxes)
        for name, command in commands(args.checkpoint, Path(scratch, "data"), size, Path(scratch, "out")).items():
            harness.measure_command(name, command)
