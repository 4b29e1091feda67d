"""A checkpoint as a runtime."""

from pathlib import Path

from mmengine.model import revert_sync_batchnorm

from aerodet.accel.folding import fold_norms
from aerodet.config import load_config
from aerodet.errors import AerodetError
from aerodet.inference.torch_runtime import TorchRuntime, move_to
from aerodet.spec.model import ModelSpec
from aerodet.trees import walk
from aerodet.weights.checkpoint import class_names, read_checkpoint, require_fit
from aerodet.weights.rebuild import build_model, build_stored_model


def _for_inference(model_cfg: dict) -> dict:
    head = model_cfg.get("bbox_head", {})
    if str(head.get("type")).rpartition(".")[2] == "YOLOv8Head":
        model_cfg = {**model_cfg, "bbox_head": {**head, "type": "SparseYOLOv8Head"}}
    return {**model_cfg, "train_cfg": None}


def load_checkpoint(path: Path, config: str | Path | None, device: str | None, half: bool = False) -> TorchRuntime:
    saved = read_checkpoint(path)
    stored, names = saved["meta"].get("config_data"), class_names(saved)
    if config is not None:
        cfg = load_config(config, **({"classes": names} if names else {})).to_dict()
        model = build_model(_for_inference(cfg["model"]))
    elif isinstance(stored, dict) and "model" in stored:
        cfg, model = stored, build_stored_model(_for_inference(stored["model"]), path)
    else:
        raise AerodetError(f"{path}: was not saved by aerodet; name its config with --config")
    require_fit(model, saved, path)
    model.load_state_dict(saved["state_dict"], strict=False)
    model = fold_norms(revert_sync_batchnorm(model).eval()).requires_grad_(False)
    move_to(model, device)
    count = next(node["num_classes"] for node in walk(cfg["model"]) if "num_classes" in node)
    classes = list(names or (f"class{index}" for index in range(count)))
    dealt_from = saved["meta"].get("dataset_meta", {}).get("dealt_from")
    return TorchRuntime(model, ModelSpec.of_config(stored or cfg, classes, dealt_from), half)
