"""A checkpoint as a runtime."""

from pathlib import Path
from typing import Any

from mmengine.model import revert_sync_batchnorm

from aerodet.accel.folding import fold_norms
from aerodet.inference.torch_runtime import TorchRuntime, move_to
from aerodet.inference.trained_model import TrainedModel
from aerodet.ops.deform_conv import use_backend
from aerodet.spec.config import Draft, read_config_or_module
from aerodet.spec.model import ModelSpec, class_count
from aerodet.spec.sections import classes_of, datasets_of
from aerodet.spec.trained import trained_config
from aerodet.trees import type_of
from aerodet.weights.checkpoint import read_checkpoint, require_fit
from aerodet.weights.meta import Meta
from aerodet.weights.rebuild import build_stored_model, without_starting_weights
from aerodet.weights.registered import require_registered


def _for_inference(model_cfg: dict) -> dict:
    head = model_cfg.get("bbox_head", {})
    if type_of(head) == "YOLOv8Head":
        model_cfg = {**model_cfg, "bbox_head": {**head, "type": "SparseYOLOv8Head"}}
    return {**model_cfg, "train_cfg": None}


def _runtime(
    checkpoint: dict, path: Path, cfg: dict, info: ModelSpec, device: str | None, half: bool
) -> TorchRuntime:
    if cfg.get("deform_backend"):
        use_backend(cfg["deform_backend"])
    model_cfg = _for_inference(cfg["model"])
    if cfg.get("data_preprocessor"):
        model_cfg.setdefault("data_preprocessor", cfg["data_preprocessor"])
    model = build_stored_model(model_cfg, path)
    require_fit(model, checkpoint, path)
    model.load_state_dict(checkpoint["state_dict"], strict=False)
    model = fold_norms(revert_sync_batchnorm(model).eval()).requires_grad_(False)
    move_to(model, device)
    return TorchRuntime(model, info, half)


def open_checkpoint(
    path: Path, named: Draft | None, options: dict[str, Any], with_data: bool, device: str | None, half: bool
) -> TrainedModel:
    """Return the description of the checkpoint at `path`. The arguments are as `open_model` explains."""
    checkpoint = read_checkpoint(path)
    meta = Meta.of(checkpoint, path)
    done = trained_config(meta, path, named, options, with_data)
    built = [without_starting_weights(done.cfg["model"]), done.cfg.get("data_preprocessor")]
    require_registered(built, path, trusted=[named.merged if named else {}, options])
    configured = next(map(classes_of, datasets_of(done.cfg, "test_dataloader")), ())
    numbered = [f"class{index}" for index in range(class_count(done.cfg) or 0)]
    classes = list(meta.classes or (configured if len(configured) == len(numbered) else numbered))
    info = ModelSpec.of_config(done.cfg, classes, meta)
    return TrainedModel(
        path, named, done.cfg, info, done.notes, lambda: _runtime(checkpoint, path, done.cfg, info, device, half)
    )


def load_checkpoint(path: Path, config: str | Path | None, device: str | None, half: bool = False) -> TorchRuntime:
    """Return the runtime of the checkpoint at `path`, for a use that needs the PyTorch model itself."""
    named = read_config_or_module(config) if config else None
    return open_checkpoint(path, named, {}, False, device, half).load_for_images()
