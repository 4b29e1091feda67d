"""YOLOv8's parameter groups, and accumulation for a loss that is a sum over images."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

import torch
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper
from mmyolo.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from torch import Tensor, nn

from aerodet.accel.devices import training_precision
from aerodet.errors import AerodetError
from aerodet.trees import type_of

NAN_ADVICE = "Lower optim_wrapper.optimizer.lr, or set optim_wrapper.amp=False."
MAX_SKIPPED_UPDATES = 30  # in a row; the loss scale halves with each
_FUSABLE = ("SGD", "Adam", "AdamW", "MuonAdamW")


class SummingOptimWrapper(OptimWrapper):
    """Gradients add up over batches, where MMEngine would average them. One that overflows is never applied.

    Args:
        precision: The 16-bit type of mixed precision, or None for float32 throughout.
        loss_scale: For float16: "dynamic", a fixed number, or the arguments of `GradScaler`.
    """

    def __init__(self, precision: torch.dtype | None = None, loss_scale: Any = "dynamic", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.precision, self.device_type = precision, self.parameters[0].device.type
        self.fixed_scale = float(loss_scale) if isinstance(loss_scale, int | float) else None
        self.scaler = None
        if precision == torch.float16:
            options = loss_scale if isinstance(loss_scale, dict) else dict(init_scale=self.fixed_scale or 2.0**16)
            self.scaler = torch.amp.GradScaler(self.device_type, **options)
        self.skipped_updates = 0
        self.plan_batch(update=True)

    def plan_batch(self, update: bool, loss_factor: float = 1.0) -> None:
        """Say whether the next batch ends in an update, and what its loss is multiplied by."""
        self._update, self._loss_factor = update, loss_factor

    def should_update(self) -> bool:
        return self._update

    def should_sync(self) -> bool:
        return self._update

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        mixed = torch.autocast(self.device_type, self.precision) if self.precision else nullcontext()
        with super().optim_context(model), mixed:
            yield

    def scale_loss(self, loss: Tensor) -> Tensor:
        return loss if self._loss_factor == 1 else loss * self._loss_factor

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        super().backward(self.scaler.scale(loss) if self.scaler else loss, **kwargs)

    def _clipped_norm(self) -> float:
        """Clip the gradients as the config says, and return the norm that they had."""
        parameters = [parameter for parameter in self.parameters if parameter.grad is not None]
        if self.clip_grad_kwargs and self.grad_name == "grad_norm":
            return float(self.clip_func(parameters, **self.clip_grad_kwargs))
        norm = float(torch.stack(torch._foreach_norm([parameter.grad for parameter in parameters])).norm())
        if self.clip_grad_kwargs:
            self._clip_grad()
        return norm

    def step(self, **kwargs: Any) -> None:
        """All ranks have the same gradients by now, so they skip an update, or stop, together."""
        if self.scaler:
            self.scaler.unscale_(self.optimizer)
        norm = self._clipped_norm()
        if math.isfinite(norm):
            self.message_hub.update_scalar("train/grad_norm", norm)
            self.optimizer.step(**kwargs)
        if self.scaler:
            self.scaler.update(self.fixed_scale)
        self.skipped_updates = 0 if math.isfinite(norm) else self.skipped_updates + 1
        if self.skipped_updates >= MAX_SKIPPED_UPDATES:
            raise AerodetError(f"the gradient has overflowed {MAX_SKIPPED_UPDATES} times in a row. {NAN_ADVICE}")

    def state_dict(self) -> dict:
        return super().state_dict() | (dict(loss_scaler=self.scaler.state_dict()) if self.scaler else {})

    def load_state_dict(self, state_dict: dict) -> None:
        scale = state_dict.pop("loss_scaler", None)  # the run may have moved to another precision
        if scale and self.scaler:
            self.scaler.load_state_dict(scale)
        super().load_state_dict(state_dict)


def with_precision(device: str, wrapper: Any) -> str:
    """Return the name of a `device`, followed by the 16-bit type in which `wrapper` trains, if it has one."""
    precision = wrapper.precision if isinstance(wrapper, SummingOptimWrapper) else None
    return f"{device}, {str(precision).removeprefix('torch.')}" if precision else device


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class SummingOptimizerConstructor:
    """Every trainable parameter joins one group: weights, which alone decay; scales; or biases.

    The wrapper is `SummingOptimWrapper`, in the precision that `amp` stands for, unless `type` names another.
    The type "AmpOptimWrapper", which is how MMDetection asks for mixed precision, is the same as `amp=True`.
    """

    def __init__(self, optim_wrapper_cfg: dict, paramwise_cfg: dict | None = None) -> None:
        self.cfg = dict(optim_wrapper_cfg)
        if type_of(self.cfg) == "AmpOptimWrapper" and "accumulative_counts" not in self.cfg:
            del self.cfg["type"]
            self.cfg["amp"] = self.cfg.pop("dtype", None) or True
        if paramwise_cfg:
            raise AerodetError(
                "optim_wrapper.paramwise_cfg needs MMEngine's parameter groups: set optim_wrapper = "
                "dict(_delete_=True, type='OptimWrapper', optimizer=dict(...), paramwise_cfg=dict(...))"
            )
        if "accumulative_counts" in self.cfg and not type_of(self.cfg):
            raise AerodetError(
                "optim_wrapper.accumulative_counts needs optim_wrapper.type=OptimWrapper; "
                "aerodet's own wrapper accumulates by train_cfg.schedule.nominal_batch"
            )
        if type_of(self.cfg) and self.cfg.pop("amp", "auto") not in ("auto", "native", False):
            raise AerodetError(f"optim_wrapper.amp has no effect on a wrapper of the type {self.cfg['type']}")

    def __call__(self, model: Any) -> OptimWrapper:
        model = model.module if is_model_wrapper(model) else model
        model.train()  # MMYOLO freezes stages here
        cfg = dict(self.cfg)
        cfg["optimizer"] = _build_optimizer(model, dict(cfg["optimizer"]))
        if type_of(cfg):
            return OPTIM_WRAPPERS.build(cfg)
        cfg.pop("type", None)
        precision = training_precision(cfg.pop("amp", "auto"), next(model.parameters()).device.type)
        return SummingOptimWrapper(precision, **cfg)


def _build_optimizer(model: nn.Module, cfg: dict) -> torch.optim.Optimizer:
    groups: dict[str, list[Tensor]] = {"weights": [], "scales": [], "biases": []}
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        if name.endswith(".bias"):
            groups["biases"].append(parameter)
        else:
            groups["weights" if parameter.dim() > 1 else "scales"].append(parameter)
    decay = cfg.pop("weight_decay", 0)
    params = [
        dict(params=group, role=role, weight_decay=decay if role == "weights" else 0)
        for role, group in groups.items()
    ]
    if cfg.get("type") in _FUSABLE and torch.__version__ >= "2.6" and "foreach" not in cfg:
        cfg.setdefault("fused", True)
    optimizer = OPTIMIZERS.build(dict(cfg, params=params))
    if cfg.get("fused") and cfg.get("momentum"):
        # Fused SGD makes its buffers in the first step, and only for the parameters that have a gradient in it.
        for tensor in chain(*groups.values()):
            optimizer.state[tensor]["momentum_buffer"] = torch.zeros_like(tensor)
    return optimizer
