"""MMYOLO's detector in channels-last memory, with lean layers."""

from typing import Any

import torch
from mmengine.dist import get_world_size
from mmyolo.models.data_preprocessors import YOLOv5DetDataPreprocessor
from mmyolo.models.detectors import YOLODetector
from mmyolo.registry import MODELS
from torch import Tensor

from aerodet.accel.lean_conv import make_lean
from aerodet.accel.normalising import QuickPreprocessor
from aerodet.accel.pooling import guard_padded_pooling
from aerodet.accel.sync_norms import synchronise_norms
from aerodet.ops.capture import channels_last
from aerodet.ops.device_forms import forms_for


@MODELS.register_module()
class AerodetDetector(YOLODetector):
    """Takes the arguments of `YOLODetector`. `use_syncbn` applies when it trains on several CUDA devices."""

    def __init__(self, *args: Any, use_syncbn: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, use_syncbn=False, **kwargs)
        self.use_syncbn = use_syncbn
        self.to(memory_format=torch.channels_last)
        guard_padded_pooling(self)
        make_lean(self)
        if type(self.data_preprocessor) is YOLOv5DetDataPreprocessor:
            self.data_preprocessor.__class__ = QuickPreprocessor

    def _apply(self, *args: Any, **kwargs: Any) -> "AerodetDetector":
        """Every move to a device ends here. Only then is it known whether SyncBN can run."""
        super()._apply(*args, **kwargs)
        in_group = self.use_syncbn and self.train_cfg and get_world_size() > 1
        if in_group and forms_for(next(self.parameters()).device).synchronised_norms:
            synchronise_norms(self)
        return self

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return super().extract_feat(channels_last(batch_inputs))
