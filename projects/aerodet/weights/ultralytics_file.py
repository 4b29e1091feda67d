"""The tensors of an Ultralytics YOLOv8 `.pt`, under MMYOLO's names.

Such a file pickles the whole module tree. `safe_load` gives it as inert objects with the same attributes.
"""

import re
from pathlib import Path
from typing import Any

from torch import Tensor

from aerodet.compat.safe_load import Inert
from aerodet.errors import AerodetError

_BACKBONE = ["stem", *(f"stage{stage}.{part}" for stage in (1, 2, 3, 4) for part in (0, 1)), "stage4.2"]
_SPPF = 9


def is_ultralytics(content: Any) -> bool:
    """Return whether what `safe_load` gave is one of Ultralytics' checkpoints."""
    return isinstance(content, dict) and isinstance(content.get("ema") or content.get("model"), Inert)


def _tensors(module: Any, prefix: str = "") -> dict[str, Tensor]:
    state = vars(module)
    own = {**state.get("_parameters", {}), **state.get("_buffers", {})}
    found = {prefix + name: tensor.detach() for name, tensor in own.items() if isinstance(tensor, Tensor)}
    for name, child in state.get("_modules", {}).items():
        found |= _tensors(child, f"{prefix}{name}.") if isinstance(child, Inert) else {}
    return found


def _layer_names(levels: int) -> dict[int, str]:
    """Each fusion step is three layers: upsampling or a strided convolution, a concatenation and a C2f."""
    names = {index: f"backbone.{name}" for index, name in enumerate(_BACKBONE)}
    steps = levels - 1
    for step in range(steps):
        names[_SPPF + 3 * step + 3] = f"neck.top_down_layers.{step}"
        names[_SPPF + 3 * (steps + step) + 1] = f"neck.downsample_layers.{step}"
        names[_SPPF + 3 * (steps + step) + 3] = f"neck.bottom_up_layers.{step}"
    return {**names, _SPPF + 6 * steps + 1: "bbox_head.head_module"}


def convert(content: dict, path: Path) -> dict:
    """Return the `content` of Ultralytics' file at `path` as a checkpoint with `state_dict` and `meta`."""
    model = content.get("ema") or content["model"]
    layered = [(re.fullmatch(r"model\.(\d+)\.(.+)", name), tensor) for name, tensor in _tensors(model).items()]
    tensors = {(int(match[1]), match[2]): tensor for match, tensor in layered if match}
    head = max((index for index, _ in tensors), default=0)
    names = _layer_names(sum((head, f"cv2.{level}.2.weight") in tensors for level in range(6)))
    if {index for index, _ in tensors} != set(names) or (head, "cv3.0.0.bn.weight") not in tensors:
        raise AerodetError(f"{path}: is an Ultralytics model, but not an unfused YOLOv8 detector")
    state = {}
    for (index, name), tensor in tensors.items():
        if name.startswith("dfl."):  # constants
            continue
        outer = ("reg_preds", "cls_preds") if index == head else ("main_conv", "final_conv")
        for old, new in zip(("cv2", "cv3") if index == head else ("cv1", "cv2"), outer):
            name = name if index == _SPPF else re.sub(rf"^{old}\.", f"{new}.", name)
        state[f"{names[index]}.{re.sub(r'^m[.]', 'blocks.', name).replace('cv', 'conv')}"] = tensor
    classes = getattr(model, "names", None)
    classes = list(classes.values()) if isinstance(classes, dict) else classes
    return {"state_dict": state, "meta": {"dataset_meta": {"classes": classes}} if classes else {}}
