import os
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import torch

from aerodet import load_config
from aerodet.cli import main
from aerodet.datasets.records import Record
from aerodet.weights.rebuild import build_model

ROOT = Path(__file__).parents[1]
TINY = {
    "image_size": 96,
    "batch_size": 2,
    "train_dataloader.num_workers": 0,
    "val_dataloader.num_workers": 0,
    "test_dataloader.num_workers": 0,
    "train_cfg.val_interval": 1000,
}
TINY_FLAGS = ["--cfg-options", *(f"{key}={value}" for key, value in TINY.items())]


def cli(*args):
    return main([str(arg) for arg in args])


def run(*args, check=True, env=None, cwd=None):
    done = subprocess.run(
        [str(arg) for arg in args],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=600,
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def python(code, **kwargs):
    return run(sys.executable, "-c", code, **kwargs).stdout


def launch_env():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return {"PYTHON": sys.executable, "PORT": str(probe.getsockname()[1])}


def model_of(config, **options):
    model = build_model(load_config(config, **options).model)
    model.init_weights()
    return model


def random_boxes(count, width, height, smallest=3, largest=40):
    centres = torch.rand(count, 2) * torch.tensor([width, height])
    half = (smallest + torch.rand(count, 2) * (largest - smallest)) / 2
    return torch.cat([centres - half, centres + half], 1)


def training_batch(images=2, width=96, height=64, boxes=12, classes=3):
    """As the data preprocessor hands it to a model."""
    corners = random_boxes(boxes, width, height, 8, 60).clamp(min=0)
    rows = torch.cat([(torch.arange(boxes) % images)[:, None], torch.randint(classes, (boxes, 1)), corners], 1)
    return torch.rand(images, 3, height, width), dict(bboxes_labels=rows, img_metas=[{}] * images)


def randomise_norms(module):
    """Fresh norms are nearly the identity, which hides mistakes."""
    for norm in module.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            for tensor, low, high in (("weight", 0.5, 1.5), ("bias", -0.3, 0.3), ("running_mean", -0.1, 0.1)):
                getattr(norm, tensor).data.uniform_(low, high)
            norm.running_var.uniform_(0.2, 0.6)
        if hasattr(norm, "spatial_conv_offset"):  # so are DyHead's offsets, which start at zero
            norm.spatial_conv_offset.weight.data.normal_(0, 0.1)
    return module


def record(boxes, labels, kinds=None, width=200, height=100):
    kinds = np.zeros(len(labels), np.int8) if kinds is None else np.array(kinds, np.int8)
    boxes = np.array(boxes, float).reshape(-1, 4)
    return Record("a", Path("a.jpg"), width, height, boxes, np.array(labels, np.int64), kinds)


def write_picture(path, width=200, height=100):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.full((height, width, 3), 90, np.uint8))
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def failure(capsys, *args):
    """The one line of error that a command ends with."""
    assert cli(*args) == 1
    message = capsys.readouterr().err.rpartition("aerodet: error: ")[2].strip()
    assert "\n" not in message and len(message) < 500
    return message


def tiny_config(folder, text="", name="tiny"):
    """A config file for a network of 30,000 parameters, which takes a step in a few milliseconds."""
    return write(folder / f"{name}.py", f"_base_ = {str(ROOT / 'tests/tiny_config.py')!r}\n{text}")
