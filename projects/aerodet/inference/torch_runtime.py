"""A PyTorch model as a runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.cnn import fuse_conv_bn
from mmengine.model import revert_sync_batchnorm

from aerodet.config import load_config
from aerodet.engine.checkpoint import class_names, read_checkpoint, require_fit
from aerodet.errors import AerodetError
from aerodet.inference.info import ModelInfo
from aerodet.inference.rebuild import build_model, build_stored_model
from aerodet.inference.runtimes import CPU_PIXELS, GPU_PIXELS, Candidates


def normalise(model: Any, images: torch.Tensor) -> torch.Tensor:
    """(B, H, W, 3) uint8 BGR, as the model's data preprocessor would hand it on."""
    preprocessor, x = model.data_preprocessor, images.permute(0, 3, 1, 2).float()
    x = x[:, [2, 1, 0]] if preprocessor._channel_conversion else x
    return (x - preprocessor.mean) / preprocessor.std if preprocessor._enable_normalize else x


class TorchRuntime:
    def __init__(self, model: Any, info: ModelInfo) -> None:
        self.model, self.info, self.device = model, info, next(model.parameters()).device
        self.pixels_per_batch = CPU_PIXELS if self.device.type == "cpu" else GPU_PIXELS

    @torch.inference_mode()
    def __call__(self, images: np.ndarray, conf: float) -> list[Candidates]:
        x = normalise(self.model, torch.from_numpy(images).to(self.device))
        return self.model.bbox_head.candidates(self.model.extract_feat(x), conf)


def _with_sparse_head(model_cfg: dict, path: Path) -> dict:
    head = model_cfg.get("bbox_head", {})
    if str(head.get("type")).rpartition(".")[2] not in ("YOLOv8Head", "SparseYOLOv8Head"):
        raise AerodetError(f"{path}: detection and export need a YOLOv8 head, not {head.get('type')}")
    return {**model_cfg, "bbox_head": {**head, "type": "SparseYOLOv8Head"}, "train_cfg": None}


def load_checkpoint(path: Path, config: str | Path | None, device: str | None) -> TorchRuntime:
    saved = read_checkpoint(path)
    stored, names = saved["meta"].get("config_data"), class_names(saved)
    if config is not None:
        cfg = load_config(config, **({"classes": names} if names else {})).to_dict()
        model = build_model(_with_sparse_head(cfg["model"], path))
    elif isinstance(stored, dict) and "model" in stored:
        cfg, model = stored, build_stored_model(_with_sparse_head(stored["model"], path), path)
    else:
        raise AerodetError(f"{path}: was not saved by aerodet; name its config with --config")
    require_fit(model, saved, path)
    model.load_state_dict(saved["state_dict"], strict=False)
    model = fuse_conv_bn(revert_sync_batchnorm(model).eval()).requires_grad_(False)
    try:
        model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, AssertionError) as error:
        raise AerodetError(
            f"PyTorch cannot use the device {device!r}: {str(error).splitlines()[0][:120]}"
        ) from error
    classes = list(names or (f"class{index}" for index in range(model.bbox_head.num_classes)))
    dealt_from = saved["meta"].get("dataset_meta", {}).get("dealt_from")
    return TorchRuntime(model, ModelInfo.of_config(stored or cfg, classes, dealt_from))
