"""The versions and back ends that a bug report needs."""

import platform
from importlib import metadata

import cv2
import torch

import aerodet
from aerodet.accel.devices import device_name, training_precision
from aerodet.compat.mmcv_ext import has_compiled_mmcv
from aerodet.ops.deform_conv import backend_for
from aerodet.ops.device_forms import forms_for

_PACKAGES = (
    *("torchvision", "numpy", "mmengine", "mmcv", "mmcv-lite", "mmdet", "mmyolo"),
    *("timm", "onnxruntime", "onnxruntime-gpu", "openvino"),
)


def _installed() -> dict[str, str]:
    versions: dict[str, str] = {}
    for package in _PACKAGES:
        for found in metadata.distributions(name=package):
            versions.setdefault(package, found.version)
    return versions


def _cuda(device: torch.device) -> dict[str, str]:
    card = torch.cuda.get_device_properties(device)
    return {
        "CUDA": str(torch.version.cuda or f"ROCm {torch.version.hip}"),
        "cuDNN": str(torch.backends.cudnn.version()),
        "card": f"capability {card.major}.{card.minor}, {card.total_memory / 2**30:.1f} GB",
    }


def describe(device: torch.device) -> dict[str, str]:
    """Return the versions and back ends that `device` runs with, by name and in the order to print them."""
    forms = forms_for(device)
    return {
        "aerodet": aerodet.__version__,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "torch": str(torch.__version__),
        "OpenCV": cv2.__version__,
        **_installed(),
        "device": device_name(device),
        "CUDA devices": str(torch.cuda.device_count()),
        **(_cuda(device) if device.type == "cuda" else {}),
        "mixed precision": str(training_precision(True, device.type)).removeprefix("torch."),
        "MMCV's ops": "compiled" if has_compiled_mmcv() else "not compiled",
        "deformable convolution": backend_for(device.type),
        "RFAConv": "tap by tap" if forms.rfa_by_tap else "all taps at once",
        "NMS": "torchvision, on the device" if forms.nms_on_device else "OpenCV, on the host",
    }
