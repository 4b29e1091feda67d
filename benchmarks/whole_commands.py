"""Whole commands, from the shell's point of view: training, testing, and start-up to the first result."""

import sys
import tempfile

import harness
from workspace import aerodet

PEERS = ["aerodet", "ultralytics", "mmyolo"]


def _yolo(model, mode, **options):
    """What the `yolo` command does, on every core."""
    call = f"import peer_ultralytics; peer_ultralytics.yolo({str(model)!r}).{mode}(**{options!r})"
    return [sys.executable, "-c", call]


def _time(name, command):
    """`command` takes the folder to write to."""
    with tempfile.TemporaryDirectory() as folder:
        harness.measure_command(name, command(folder))


def train(contender, space, args):
    import peer_mmyolo

    data, device = space.data("train"), args.device
    if contender.startswith("aerodet"):
        # Like its peers here, it validates after each epoch and keeps mosaic to the end.
        options = ["--epochs", args.epochs, "--batch", args.batch, "--cfg-options", "train_cfg.val_interval=1"]
        options.append("train_cfg.schedule.close_mosaic_epochs=0")
        if contender == "aerodet float32":
            options.append("optim_wrapper.amp=False")
        command = lambda out: aerodet("train", "yolov8_s_p2_visdrone", "--data", data, "--work-dir", out, *options)
    elif contender == "mmyolo":
        config = space.stock_config("train")
        command = lambda out: peer_mmyolo.command("train", config, "--work-dir", out)
    else:
        labels = str(space.data("train", "yolo") / "data.yaml")
        recipe = dict(
            epochs=args.epochs,
            batch=args.batch,
            optimizer="SGD",
            close_mosaic=0,
            pretrained=False,
            amp=device != "cpu",
        )
        command = lambda out: _yolo("yolov8s-p2.yaml", "train", data=labels, project=out, device=device, **recipe)
    _time(f"Whole train command, YOLOv8s-P2, batch {args.batch}", command)


def test(contender, space, args):
    import peer_mmyolo

    data, checkpoint = space.data("test"), space.checkpoint("yolov8")
    if contender == "aerodet":
        command = lambda out: aerodet(
            "test", "yolov8_s_p2_visdrone", checkpoint, "--data", data, "--work-dir", out
        )
    elif contender == "mmyolo":
        config = space.stock_config("test")
        command = lambda out: peer_mmyolo.command("test", config, checkpoint, "--work-dir", out)
    else:
        labels, model = str(space.data("test", "yolo") / "data.yaml"), space.ultralytics()
        command = lambda out: _yolo(model, "val", data=labels, project=out, device=args.device)
    _time("Whole test command, YOLOv8s-P2", command)


def start(contender, space, args):
    frame = space.frames(1)[0]
    if contender == "aerodet":
        model = space.export("ONNX Runtime")
        command = lambda out: aerodet("detect", model, frame, "--conf", 0.25, "--out", out)
    else:
        model = space.ultralytics("ONNX Runtime")
        command = lambda out: _yolo(
            model, "predict", source=frame, imgsz=(384, 640), save=True, project=out, device=args.device
        )
    for _ in range(args.repeats):
        _time("Start-up to the first result, YOLOv8s-P2 as ONNX", command)
