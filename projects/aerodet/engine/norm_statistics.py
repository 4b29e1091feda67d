"""Keeping batch norm's running statistics sound, without touching the layers themselves."""

from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


@HOOKS.register_module()
class NormStatisticsHook(Hook):
    """Undoes a batch that overflowed them, and averages them over ranks that do not use SyncBN.

    Args:
        plain_means: Make the first statistics plain means, so that a short run keeps nothing of their initial
            values. Changing the layers' momentum would do that too, but would recompile a compiled network.
    """

    priority = "ABOVE_NORMAL"  # before the weights' moving average takes them

    def __init__(self, plain_means: bool = True) -> None:
        self.plain_means = plain_means

    def before_train(self, runner: Any) -> None:
        norms = [each for each in runner.model.modules() if isinstance(each, _BatchNorm)]
        self.norms: list[Any] = [norm for norm in norms if norm.momentum and norm.running_mean is not None]
        self.buffers = [norm.running_mean for norm in self.norms] + [norm.running_var for norm in self.norms]
        self.shared = runner.world_size > 1 and not all(isinstance(norm, nn.SyncBatchNorm) for norm in self.norms)
        self.early_steps = max((1 / norm.momentum for norm in self.norms), default=0) if self.plain_means else 0

    def _update_counts(self) -> Tensor:
        return torch.stack([norm.num_batches_tracked for norm in self.norms]).cpu()

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if self.norms:
            self.before = torch.cat(self.buffers)
            self.counts_before = self._update_counts() if runner.iter + 1 < self.early_steps else None

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not self.norms:
            return
        values = as_left = torch.cat(self.buffers)
        if not values.isfinite().all():
            values = self.before
        elif self.counts_before is not None:
            values = self._as_plain_means(values, self._update_counts() - self.counts_before, runner.iter + 1)
        if self.shared and runner.optim_wrapper.should_update():
            values = values.clone()
            all_reduce(values, "mean")
        if values is not as_left:
            for buffer, part in zip(self.buffers, values.split([len(buffer) for buffer in self.buffers])):
                buffer.copy_(part)

    def _as_plain_means(self, after: Tensor, updates: Tensor, batches: int) -> Tensor:
        """A norm has moved a share of the way to this batch's statistics. Move it 1 / `batches` of the way."""
        momenta = torch.tensor([norm.momentum for norm in self.norms])
        moved = 1 - (1 - momenta) ** updates.clamp(min=1)
        factors = (
            (1 / batches / moved)
            .clamp(min=1)
            .repeat_interleave(torch.tensor([n.num_features for n in self.norms]))
        )
        means, variances = self.before.lerp(after, factors.repeat(2).to(after)).chunk(2)
        return torch.cat([means, variances.clamp(min=0)])
