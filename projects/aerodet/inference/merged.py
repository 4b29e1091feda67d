"""A model with some of its classes joined."""

import copy
from dataclasses import replace

import numpy as np

from aerodet.inference.runtimes import Candidates, Runtime
from aerodet.inference.trained_model import TrainedModel
from aerodet.spec.merge import Merge, class_groups, new_names
from aerodet.spec.model import ModelSpec
from aerodet.spec.sections import aerial_datasets


class MergedRuntime:
    """A joined class scores the best of its members, before suppression, so that an object gets one box of it."""

    def __init__(self, runtime: Runtime, info: ModelSpec, groups: list[list[int]]) -> None:
        self.runtime, self.info, self.groups = runtime, info, groups
        self.pixels_per_batch = runtime.pixels_per_batch

    def _joined(self, scores: np.ndarray) -> np.ndarray:
        # A detector that predicts by itself gives no columns beyond the last class that it found.
        scores = np.pad(scores, ((0, 0), (0, sum(map(len, self.groups)) - scores.shape[1])))
        return np.column_stack([scores[:, members].max(1) for members in self.groups])

    def __call__(self, images: np.ndarray, conf: float) -> list[Candidates]:
        return [(boxes, self._joined(scores)) for boxes, scores in self.runtime(images, conf)]


def _merged_info(info: ModelSpec, merge: Merge) -> ModelSpec:
    """Labels that the model is scored on may have the old names or the new."""
    renamed = new_names(info.classes, merge)
    rename = renamed | {label: renamed.get(name, name) for label, name in info.source.get("rename", {}).items()}
    return replace(info, classes=list(class_groups(info.classes, merge)), source=info.source | dict(rename=rename))


def merged_runtime(runtime: Runtime, merge: Merge) -> MergedRuntime:
    """Return `runtime` with the classes after `merge`."""
    groups = class_groups(runtime.info.classes, merge)
    return MergedRuntime(runtime, _merged_info(runtime.info, merge), list(groups.values()))


def with_merged_classes(model: TrainedModel, merge: Merge) -> TrainedModel:
    """Return the description `model` with the classes after `merge`."""
    cfg, info = copy.deepcopy(model.cfg), _merged_info(model.info, merge)
    for dataset in aerial_datasets(cfg, "test_dataloader"):
        dataset.update(metainfo=dict(classes=tuple(info.classes)), rename=info.source["rename"])
    return replace(model, cfg=cfg, info=info, load=lambda: merged_runtime(model.load(), merge))
