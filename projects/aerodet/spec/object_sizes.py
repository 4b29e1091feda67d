"""How large a data set's objects are to the network."""

import numpy as np
from numpy.typing import ArrayLike

from aerodet.datasets.records import Split
from aerodet.errors import AerodetError
from aerodet.spec.settings import CROPPING_STEPS
from aerodet.trees import lookup, nodes_of, type_of

MAX_OVERSIZED_SHARE = 0.1


def percentiles(values: ArrayLike) -> list[float]:
    """Return the 5th, 50th and 95th percentiles of `values`."""
    return np.percentile(np.asarray(values), (5, 50, 95)).round(1).tolist()


def _first_step(cfg: dict) -> dict | None:
    return next(iter(nodes_of(cfg.get("train_dataloader"), *CROPPING_STEPS)), None)


def object_sides(cfg: dict, train: Split) -> np.ndarray | None:
    """Return the long side of each object as a config's network sees it; None if its pipeline does not tell."""
    if (step := _first_step(cfg)) is None:
        return None
    sides = []
    for record in train.records:
        scale = 1 if step.get("native") else step.get("size", 640) / record.long_side
        corners = record.targets()[0]
        sides.append((corners[:, 2:] - corners[:, :2]).max(1, initial=0) * scale)
    return np.concatenate(sides)


def largest_box(cfg: dict) -> float:
    """Return the longest side that a config's model can give a box.

    A YOLOv8 head reaches at most `reg_max` − 1 of its coarsest strides to each side of a point.
    """
    head = lookup(cfg, "model.bbox_head")
    if not type_of(head).endswith("YOLOv8Head"):
        return np.inf
    module = head["head_module"]
    return 2 * (module.get("reg_max", 16) - 1) * max(module.get("featmap_strides", (8, 16, 32)))


def refuse_oversized_objects(cfg: dict, train: Split, sides: np.ndarray) -> None:
    """Refuse the data `train` if many of its `object_sides` are beyond the model's largest box."""
    step, largest = _first_step(cfg) or {}, largest_box(cfg)
    share = float(np.mean(sides > largest))
    if share > MAX_OVERSIZED_SHARE:
        fitting = max(int(step.get("size", 640) * largest / np.percentile(sides, 99)) // 32 * 32, 64)
        remedy = "Train without tiles" if step.get("native") else f"Use --cfg-options image_size={fitting}"
        raise AerodetError(
            f"{train.source}: {share:.0%} of its objects are longer than {largest} px as the network sees them, "
            f"which is this model's largest box. {remedy}, or a model with a coarser level."
        )
