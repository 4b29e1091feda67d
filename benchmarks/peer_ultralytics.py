"""Ultralytics as a peer: offline, on every core, and with aerodet's weights where scores affect the time."""

import os
import shutil
from pathlib import Path

import matplotlib
import torch

from aerodet.extras import require, silence_telemetry

THREADS = torch.get_num_threads()


def prepare():
    """Ultralytics would download a font, and leave a core idle. OpenVINO would report its use."""
    assert os.environ["YOLO_OFFLINE"] == "true"
    from ultralytics.utils import USER_CONFIG_DIR, torch_utils

    silence_telemetry()
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / "Arial.ttf")
    torch_utils.NUM_THREADS = THREADS
    torch.set_num_threads(THREADS)


def yolo(model):
    from ultralytics import YOLO

    prepare()
    return YOLO(str(model), task="detect")


def keep_openvino_in_float32():
    """For the same precision on both sides: left alone, OpenVINO takes bfloat16 where the CPU has it."""
    core = require("openvino", "openvino").Core
    compile_model = core.compile_model

    def in_float32(self, model, device_name=None, config=None, **options):
        return compile_model(self, model, "CPU", {**(config or {}), "INFERENCE_PRECISION_HINT": "f32"}, **options)

    core.compile_model = in_float32


def convert(checkpoint, path, scale):
    """Save a YOLOv8-P2 checkpoint's weights in Ultralytics' own model."""
    from ultralytics.nn.tasks import DetectionModel

    from aerodet.weights import ultralytics_file
    from aerodet.weights.checkpoint import class_names, read_checkpoint

    saved = read_checkpoint(checkpoint)
    model = DetectionModel(f"yolov8{scale}-p2.yaml", nc=len(class_names(saved)), verbose=False)
    model.names = dict(enumerate(class_names(saved)))
    ultralytics_file.Inert = torch.nn.Module  # so that the converter names the live model's tensors
    for name, tensor in ultralytics_file.convert({"model": model}, checkpoint)["state_dict"].items():
        tensor.copy_(saved["state_dict"][name])
    torch.save({"model": model}, path)
    return path
