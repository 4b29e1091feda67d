"""YOLOv8's parameter groups, and accumulation for a loss that is a sum over images."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from mmengine.model import is_model_wrapper
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmyolo.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIMIZERS
from torch import Tensor, nn

from aerodet.accel.devices import has_fast_bfloat16
from aerodet.errors import AerodetError

_FUSABLE = ("SGD", "Adam", "AdamW", "MuonAdamW")


class _Summing:
    """Gradients add up, where MMEngine would average them, until the loop sets `update_now`."""

    update_now = True
    loss_factor = 1.0

    def scale_loss(self, loss: Tensor) -> Tensor:
        return loss if self.loss_factor == 1 else loss * self.loss_factor

    def should_update(self) -> bool:
        return self.update_now

    def should_sync(self) -> bool:
        return self.update_now


class SummingAmpOptimWrapper(_Summing, AmpOptimWrapper):
    pass


class SummingOptimWrapper(_Summing, OptimWrapper):
    def __init__(self, bfloat16: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bfloat16 = bfloat16

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16, enabled=self.bfloat16):
            yield

    def load_state_dict(self, state_dict: dict) -> None:
        state_dict.pop("loss_scaler", None)  # of a run begun with mixed precision
        super().load_state_dict(state_dict)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class SummingOptimizerConstructor:
    """Every trainable parameter joins one group: weights, which alone decay; scales; or biases.

    `amp` is "auto" (float16 on a GPU), "native" (also bfloat16 on a CPU that has instructions for it),
    True (on any CPU) or False.
    """

    def __init__(self, optim_wrapper_cfg: dict, paramwise_cfg: dict | None = None) -> None:
        if paramwise_cfg or "accumulative_counts" in optim_wrapper_cfg:
            raise AerodetError(
                "optim_wrapper: SummingOptimizerConstructor takes no paramwise_cfg or accumulative_counts; "
                "set train_cfg.schedule.nominal_batch to accumulate"
            )
        self.cfg = optim_wrapper_cfg

    def __call__(self, model: Any) -> OptimWrapper:
        model = model.module if is_model_wrapper(model) else model
        model.train()  # MMYOLO freezes stages here
        groups: dict[str, list[Tensor]] = {"weights": [], "scales": [], "biases": []}
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                role = "biases" if name.endswith(".bias") else "weights" if parameter.dim() > 1 else "scales"
                groups[role].append(parameter)
        cfg = dict(self.cfg)
        optimizer_cfg = dict(cfg.pop("optimizer"))
        decay = optimizer_cfg.pop("weight_decay", 0)
        params = [
            dict(params=group, role=role, weight_decay=decay * (role == "weights"))
            for role, group in groups.items()
        ]
        if optimizer_cfg.get("type") in _FUSABLE and torch.__version__ >= "2.6" and "foreach" not in optimizer_cfg:
            optimizer_cfg.setdefault("fused", True)
        cfg["optimizer"] = optimizer = OPTIMIZERS.build(dict(optimizer_cfg, params=params))
        if optimizer_cfg.get("fused") and optimizer_cfg.get("momentum"):
            # Fused SGD leaves its buffers uninitialised if the loss scaler skips the first step.
            for parameter in chain(*groups.values()):
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        amp, loss_scale = cfg.pop("amp", "auto"), cfg.pop("loss_scale", "dynamic")
        if cfg.pop("type", None) == "AmpOptimWrapper":  # MMDetection's --amp
            amp = True
        if amp and torch.cuda.is_available():
            return SummingAmpOptimWrapper(loss_scale=loss_scale, **cfg)
        return SummingOptimWrapper(bfloat16=amp is True or (amp == "native" and has_fast_bfloat16("cpu")), **cfg)
