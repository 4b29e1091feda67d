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


def with_merged_classes(model: TrainedModel, merge: Merge) -> TrainedModel:
    """Return `model` with the classes after `merge`. Labels that it is scored on may have the old or new names."""
    groups, renamed = class_groups(model.info.classes, merge), new_names(model.info.classes, merge)
    cfg = copy.deepcopy(model.cfg)
    earlier = model.info.source.get("rename", {})
    rename = renamed | {label: renamed.get(name, name) for label, name in earlier.items()}
    for dataset in aerial_datasets(cfg, "test_dataloader"):
        dataset.update(metainfo=dict(classes=tuple(groups)), rename=rename)
    info = replace(model.info, classes=list(groups), source=model.info.source | dict(rename=rename))
    return replace(
        model, cfg=cfg, info=info, load=lambda: MergedRuntime(model.load(), info, list(groups.values()))
    )
