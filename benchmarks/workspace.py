"""What the side-by-side benchmarks work on. Each piece is made once, and kept."""

import shutil
import subprocess
import sys
from pathlib import Path

import harness
from aerodet.datasets.layout import discover
from aerodet.datasets.records import evenly_spread
from aerodet.datasets.splits import read_split

TRAIN_VAL_IMAGES, LOADING_IMAGES = 8, 384


def aerodet(*arguments):
    return [sys.executable, "-m", "aerodet", *map(str, arguments)]


class Workspace:
    def __init__(self, args):
        self.args, self.root, self.folder = args, Path(args.data).resolve(), Path(args.work_dir).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)

    def _made(self, name, make):
        path, done = self.folder / name, self.folder / f".{name}.done"
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            done.touch()
        return path

    def _run(self, command):
        subprocess.run(command, check=True, stdout=sys.stderr)

    def _link(self, records, count, folder):
        """`count` of the images, repeated if there are too few."""
        places = evenly_spread(len(records), count)
        for number in range(count):
            image = records[places[number % len(places)]].path
            label = image.parents[1] / "annotations" / f"{image.stem}.txt"
            for source in (image, label):
                (folder / source.parent.name).mkdir(parents=True, exist_ok=True)
                (folder / source.parent.name / f"{number:05}{source.suffix}").symlink_to(source)

    def data(self, purpose, format="visdrone"):
        """A data root to "train" on, to time "loading" on, or to "test" on; also as "coco" or "yolo"."""
        folder = f"train_{self.args.images}" if purpose == "train" else purpose
        if format != "visdrone":
            source = self.data(purpose)
            return self._made(
                f"{folder}_{format}",
                lambda path: self._run(aerodet("data", "convert", source, "--to", format, "--out", path)),
            )

        def make(path):
            layout, val = discover(self.root), read_split(discover(self.root), "val").records
            full = discover(self.args.full_size) if self.args.full_size else None
            train = (full.readers[full.splits[0]]() if full else read_split(layout, "train")).records
            counts = dict(
                train=(self.args.images, TRAIN_VAL_IMAGES), loading=(LOADING_IMAGES, 2), test=(2, len(val))
            )
            for records, count, name in zip((train, val), counts[purpose], ("train", "val")):
                self._link(records, count, path / f"VisDrone2019-DET-{name}")

        return self._made(folder, make)

    def frames(self, count=20):
        images = sorted((self.data("test") / "VisDrone2019-DET-val/images").iterdir())
        return [str(images[index]) for index in evenly_spread(len(images), count)]

    def checkpoint(self, name):
        """Trained for a few minutes, so that scores pass the thresholds about as often as in use."""
        study, out = harness.ROOT / "benchmarks/weights.py", self.folder / "weights"
        if not (out / name / "seed0/result.json").exists():
            self._run(aerodet("sweep", study, "--rows", name, "--data", self.root, "--out", out))
        return out / name / "seed0/best.pth"

    def export(self, runtime):
        """YOLOv8s-P2 for "ONNX Runtime", "OpenVINO" or "OpenVINO INT8"."""
        name, flags = {
            "ONNX Runtime": ("ours.onnx", ["onnx"]),
            "OpenVINO": ("ours_openvino", ["openvino"]),
            "OpenVINO INT8": ("ours_int8", ["openvino", "--int8", "--data", self.root]),
        }[runtime]
        checkpoint = self.checkpoint("yolov8")
        return self._made(
            name, lambda path: self._run(aerodet("export", checkpoint, "--out", path, "--format", *flags))
        )

    def ultralytics(self, runtime="PyTorch"):
        """The same weights in Ultralytics' model, or its own export of that, built for the frames' shape."""
        import peer_ultralytics

        checkpoint = self.checkpoint("yolov8")
        weights = self._made("theirs.pt", lambda path: peer_ultralytics.convert(checkpoint, path, "s"))
        if runtime == "PyTorch":
            return weights
        name, options = {
            "ONNX Runtime": ("theirs.onnx", dict(format="onnx")),
            "OpenVINO": ("theirs_openvino_model", dict(format="openvino")),
            "OpenVINO INT8": ("theirs_int8_openvino_model", dict(format="openvino", int8=True)),
        }[runtime]
        options |= dict(data=self.data("train", "yolo") / "data.yaml") if "int8" in options else {}
        return self._made(name, lambda _: peer_ultralytics.yolo(weights).export(imgsz=(384, 640), **options))

    def stock_config(self, purpose):
        import peer_mmyolo

        path = self.folder / f"stock_{purpose}.py"
        peer_mmyolo.write_config(
            path, self.data(purpose, "coco"), self.args.batch, self.args.device, self.args.epochs
        )
        return path
