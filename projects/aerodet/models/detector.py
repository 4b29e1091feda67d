"""MMYOLO's detector in channels-last memory, with lean layers."""

from typing import Any

import torch
from mmyolo.models.detectors import YOLODetector
from mmyolo.registry import MODELS
from torch import Tensor

from aerodet.accel.lean_conv import make_lean


@MODELS.register_module()
class AerodetDetector(YOLODetector):
    def __init__(self, *args: Any, use_syncbn: bool = True, **kwargs: Any) -> None:
        super().__init__(
            *args, use_syncbn=use_syncbn and torch.cuda.is_available(), **kwargs
        )  # SyncBN is GPU-only
        self.to(memory_format=torch.channels_last)
        make_lean(self)

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return super().extract_feat(batch_inputs.contiguous(memory_format=torch.channels_last))
