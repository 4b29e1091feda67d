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


def _aerodet_n_layers():
    """aerodet_n in the form of Ultralytics' model files, each layer with its name in aerodet."""
    upsample = (None, [-1, 1, "nn.Upsample", [None, 2, "nearest"]])
    layers = [("backbone.stem", [-1, 1, "Conv", [16, 3, 2]])]
    for stage, width, depth in ((1, 48, 1), (2, 96, 2), (3, 128, 2)):
        layers.append((f"backbone.stage{stage}.0", [-1, 1, "Conv", [width, 3, 2]]))
        layers.append((f"backbone.stage{stage}.1", [-1, depth, "C2f", [width, True]]))
    layers.append(("backbone.stage3.2", [-1, 1, "SPPF", [128, 5]]))
    for step, (joined, width) in enumerate(((4, 96), (2, 48))):
        layers += [upsample, (None, [[-1, joined], 1, "Concat", [1]])]
        layers.append((f"neck.top_down_layers.{step}", [-1, 1, "C2f", [width]]))
    for step, (joined, before, width) in enumerate(((10, 48, 96), (7, 96, 128))):
        layers.append((f"neck.downsample_layers.{step}", [-1, 1, "Conv", [before, 3, 2]]))
        layers.append((None, [[-1, joined], 1, "Concat", [1]]))
        layers.append((f"neck.bottom_up_layers.{step}", [-1, 1, "C2f", [width]]))
    for level, (source, width) in enumerate(((13, 48), (16, 96), (19, 128))):
        layers.append((f"bbox_head.head_module.stems.{level}", [source, 1, "Conv", [width, 3, 1]]))
    return [*layers, ("bbox_head.head_module", [[20, 21, 22], 1, "Detect", ["nc"]])]


def convert_aerodet_n(checkpoint, path):
    """Save an aerodet_n checkpoint's weights in the same network, made of Ultralytics' own modules."""
    from ultralytics.nn.modules import Conv
    from ultralytics.nn.tasks import DetectionModel

    from aerodet.weights.checkpoint import class_names, read_checkpoint

    saved = read_checkpoint(checkpoint)
    classes, (names, layers) = class_names(saved), zip(*_aerodet_n_layers())
    model = DetectionModel(dict(nc=len(classes), backbone=list(layers), head=[]), verbose=False)
    model.names = dict(enumerate(classes))
    head, nn = model.model[-1], torch.nn
    for level, width in enumerate((48, 96, 128)):
        head.cv2[level] = nn.Sequential(nn.Identity(), nn.Identity(), nn.Conv2d(width, 4 * head.reg_max, 1))
        head.cv3[level] = nn.Sequential(nn.Identity(), Conv(width, width), nn.Conv2d(width, len(classes), 1))
        head.cv3[level][1].bn.eps = model.model[0].bn.eps
    outer_names = dict(C2f=dict(cv1="main_conv", cv2="final_conv"), Detect=dict(cv2="reg_preds", cv3="cls_preds"))
    for name, layer in zip(names, model.model):
        renamed = dict(outer_names.get(type(layer).__name__, {}), m="blocks")
        for key, tensor in layer.state_dict().items():
            first, _, rest = key.partition(".")
            if first != "dfl" and not key.endswith("num_batches_tracked"):
                tensor.copy_(
                    saved["state_dict"][f"{name}.{renamed.get(first, first)}.{rest}".replace("cv", "conv")]
                )
    model.model[7].cv1.act = nn.SiLU()  # which newer releases leave out of SPPF
    torch.save({"model": model}, path)
    return path
