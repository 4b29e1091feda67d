"""Networks and labelled batches that need no file."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from aerodet.datasets.synthetic import draw_scene
from aerodet.spec.config import load_config
from aerodet.trees import walk
from aerodet.weights.rebuild import build_model


def untrained(config: str, **options: Any) -> Any:
    """Return the network of a config with seeded weights, and with none from a file or a server."""
    model_cfg = load_config(config, **options).to_dict()["model"]
    for node in walk(model_cfg):
        node.pop("init_cfg", None)
        node.pop("pretrained", None)
    torch.manual_seed(0)
    model = build_model(model_cfg)
    model.bbox_head.init_weights()
    return model


def scene_batch(count: int, width: int, height: int, device: torch.device) -> tuple[Tensor, dict[str, Any]]:
    """Return synthetic images and their labels, of three classes, as a model's `loss` takes them."""
    rng = np.random.default_rng(1)
    images, objects = zip(*(draw_scene(rng, width, height) for _ in range(count)))
    categories = sorted({category for scene in objects for *_, category in scene})
    rows = [
        (image, categories.index(category), x, y, x + w, y + h)
        for image, scene in enumerate(objects)
        for x, y, w, h, category in scene
    ]
    pixels = torch.from_numpy(np.stack(images)).to(device).permute(0, 3, 1, 2).flip(1) / 255
    labels = torch.tensor(rows, dtype=torch.float32, device=device)
    return pixels, dict(bboxes_labels=labels, img_metas=[{}] * count)
