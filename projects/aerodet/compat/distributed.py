"""Distributed runs without a GPU: MMEngine's start-up calls CUDA and hands DDP a device id."""

import torch
from mmengine.dist import init_dist, is_distributed
from mmengine.model import MMDistributedDataParallel
from torch import nn


def start_process_group(launcher: str, dist_cfg: dict) -> None:
    if launcher == "none" or is_distributed():
        return
    if launcher == "pytorch" and not torch.cuda.is_available():
        torch.distributed.init_process_group("gloo")
    else:
        init_dist(launcher, **dist_cfg)


def wrap_on_cpu(model: nn.Module, find_unused_parameters: bool) -> nn.Module:
    return MMDistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=find_unused_parameters)
