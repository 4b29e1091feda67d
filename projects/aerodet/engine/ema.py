"""The moving average of the weights, which is what gets validated and saved."""

import math
from typing import Any

import torch
from mmengine.hooks import EMAHook
from mmyolo.models.layers import ExpMomentumEMA
from mmyolo.registry import HOOKS, MODELS
from torch import nn


@MODELS.register_module()
class FusedEMA(ExpMomentumEMA):
    """`ExpMomentumEMA` of parameters and buffers, in one call rather than one per tensor.

    With `window`, it averages over about that share of the updates so far, which fits a run of any length.
    """

    def __init__(
        self, model: nn.Module, momentum: float = 0.0001, gamma: int = 2000, window: float | None = None
    ) -> None:
        super().__init__(model, momentum, gamma, update_buffers=True)
        self.window = window
        self.steps: torch.Tensor = self.steps.cpu()  # reading it from a GPU would wait for the whole step

    @torch.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        steps = int(self.steps)
        weight = (1 - self.momentum) * math.exp(-(1 + steps) / self.gamma) + self.momentum if steps else 1.0
        if self.window:
            weight = 1 / (1 + self.window * steps)
        names = [name for name, tensor in self.avg_parameters.items() if tensor.is_floating_point()]
        torch._foreach_lerp_(
            [self.avg_parameters[n] for n in names], [self.src_parameters[n] for n in names], weight
        )
        self.steps.add_(1)


@HOOKS.register_module()
class UpdateEMAHook(EMAHook):
    """Averages after each optimizer update, not after each accumulated batch."""

    priority = 49

    def __init__(self, ema_type: str = "mmyolo.FusedEMA", **kwargs: Any) -> None:
        super().__init__(ema_type=ema_type, **kwargs)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        if runner.optim_wrapper.should_update():
            super().after_train_iter(runner, *args, **kwargs)
