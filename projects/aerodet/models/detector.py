"""MMYOLO's detector in channels-last memory, with lean layers."""

from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import get_world_size
from mmyolo.models.detectors import YOLODetector
from mmyolo.registry import MODELS
from torch import Tensor

from aerodet.accel.lean_conv import make_lean
from aerodet.accel.pooling import guard_padded_pooling
from aerodet.accel.sync_norms import synchronise_norms


@MODELS.register_module()
class AerodetDetector(YOLODetector):
    """Takes the arguments of `YOLODetector`. `use_syncbn` applies when it trains on several CUDA devices."""

    def __init__(self, *args: Any, use_syncbn: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, use_syncbn=False, **kwargs)
        if use_syncbn and self.train_cfg and get_world_size() > 1 and get_device() == "cuda":
            synchronise_norms(self)
        self.to(memory_format=torch.channels_last)
        guard_padded_pooling(self)
        make_lean(self)

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return super().extract_feat(batch_inputs.contiguous(memory_format=torch.channels_last))
