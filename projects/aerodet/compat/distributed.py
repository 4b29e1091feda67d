"""Distributed runs without a GPU: MMEngine's start-up calls CUDA and hands DDP a device id."""

import torch
from mmengine.dist import init_dist, is_distributed
from mmengine.registry import MODEL_WRAPPERS
from torch import nn

from aerodet.errors import AerodetError


def start_process_group(launcher: str, dist_cfg: dict, device: torch.device) -> None:
    """Join the processes that `launcher` started, and make `device` the current one if it is a single GPU."""
    if launcher == "none":
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
    elif device.index is not None or device.type not in ("cpu", "cuda"):
        raise AerodetError(f"several processes cannot share the device {device}; name cpu, or cuda for a GPU each")
    elif is_distributed():
        return
    elif launcher == "pytorch" and device.type == "cpu":
        torch.distributed.init_process_group("gloo")
    else:
        init_dist(launcher, **dist_cfg)


def wrap_on_cpu(model: nn.Module, wrapper_cfg: dict | None, find_unused_parameters: bool | None) -> nn.Module:
    """Return `model` in the distributed wrapper that MMEngine would give it on a GPU."""
    default = dict(broadcast_buffers=False, find_unused_parameters=bool(find_unused_parameters))
    return MODEL_WRAPPERS.build({"type": "MMDistributedDataParallel", **(wrapper_cfg or default), "module": model})
