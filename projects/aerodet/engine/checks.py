"""Stopping a run that cannot give what its config says. All ranks stop together."""

import math
from functools import partial
from typing import Any

import torch
from mmengine.dist import all_gather_object, all_reduce
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmyolo.registry import HOOKS
from torch import nn

from aerodet.engine.optim import NAN_ADVICE
from aerodet.errors import AerodetError

MAX_BAD_BATCHES = 10


def has_finite_weights(model: nn.Module) -> bool:
    """Return whether no parameter or buffer of `model` holds NaN or infinity."""
    sums = [tensor.sum() for tensor in model.state_dict().values() if tensor.is_floating_point()]
    return bool(torch.stack(sums).isfinite().all())


@HOOKS.register_module()
class TrainingChecksHook(Hook):
    """Stops on a parameter that the first step gives no gradient, and on a loss or weights that stay NaN.

    `find_unused_parameters=True` in the config allows the first.
    """

    priority = "BELOW_NORMAL"  # before a checkpoint is saved

    def before_train(self, runner: Any) -> None:
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        self.bad_batches = 0
        trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        self.watched = {} if runner.cfg.get("find_unused_parameters") else trainable
        self.reached: set[str] = set()
        self.handles = [each.register_hook(partial(self._note, name)) for name, each in self.watched.items()]

    def _note(self, name: str, gradient: Any) -> None:
        if gradient is not None:
            self.reached.add(name)

    def _require_gradients(self) -> None:
        for handle in self.handles:
            handle.remove()
        self.handles = []
        own = [name for name, each in self.watched.items() if each.requires_grad and name not in self.reached]
        if unused := list(dict.fromkeys(name for names in all_gather_object(own) for name in names)):
            more = f" and {len(unused) - 4} more" if len(unused) > 4 else ""
            raise AerodetError(
                f"the first step gave no gradient to {', '.join(unused[:4])}{more}, so the loss does not "
                "depend on them. Use or remove them, or allow it with find_unused_parameters=True."
            )

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.handles:
            self._require_gradients()
        loss = outputs["loss"].detach().float().cpu().clone()
        all_reduce(loss)
        if math.isfinite(loss):
            self.bad_batches = 0
            return
        self.bad_batches += 1
        self.after_train_epoch(runner)
        if self.bad_batches >= MAX_BAD_BATCHES:
            raise AerodetError(
                f"the loss has been {float(loss)} for {MAX_BAD_BATCHES} batches, so training stops. {NAN_ADVICE}"
            )

    def after_train_epoch(self, runner: Any) -> None:
        if not all(all_gather_object(has_finite_weights(runner.model))):
            raise AerodetError(f"the weights hold NaN, so training stops without saving them. {NAN_ADVICE}")
