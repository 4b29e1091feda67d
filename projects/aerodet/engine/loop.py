"""The training loop: bounded by epochs, minutes or both, and resumable within an epoch."""

import math
import time
from typing import Any

import torch
from mmengine.dist import all_gather_object, all_reduce_params, broadcast
from mmengine.runner import EpochBasedTrainLoop
from mmyolo.registry import LOOPS
from torch.nn.modules.batchnorm import _BatchNorm

from aerodet.datasets.sampler import TicketSampler
from aerodet.engine.schedule import Schedule
from aerodet.errors import AerodetError

MAX_BAD_STEPS = 10
NAN_ADVICE = "Lower optim_wrapper.optimizer.lr, or set optim_wrapper.amp=False."
_UNBOUNDED = 10**9


@LOOPS.register_module()
class FittedTrainLoop(EpochBasedTrainLoop):
    """Sets the learning rate, accumulation and mosaic from `schedule` before each batch.

    Progress is the larger of the shares of `max_epochs` and of `minutes` that are used up. With `minutes`,
    the `max_epochs` and `max_iters` that hooks see are estimates until the last batch.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int | None,
        minutes: float | None = None,
        schedule: dict | None = None,
        **kwargs: Any,
    ) -> None:
        if not max_epochs and not minutes:
            raise AerodetError("train_cfg needs max_epochs or minutes")
        super().__init__(runner, dataloader, max_epochs or _UNBOUNDED, **kwargs)
        self.epoch_limit, self.minutes = max_epochs or _UNBOUNDED, minutes
        self.schedule = Schedule(**(schedule or {}))
        self.sampler = self.dataloader.batch_sampler.sampler
        if not isinstance(self.sampler, TicketSampler):
            raise AerodetError("FittedTrainLoop needs train_dataloader.sampler.type='TicketSampler'")
        for cache in getattr(self.dataloader.dataset, "caches", {}).values() if runner.world_size > 1 else ():
            cache.share(all_gather_object)
        self.batch_size = self.dataloader.batch_sampler.batch_size
        self.batch_idx = 0  # batches done in this epoch
        self.seconds = 0.0
        self.pending = 0  # batches since the last update
        self.bad_steps = 0
        self.last_step_seconds = 0.0

    @property
    def epochs_done(self) -> float:
        return self._epoch + self.batch_idx / len(self.dataloader)

    @property
    def progress(self) -> float:
        by_time = self.seconds / (60 * self.minutes) if self.minutes else 0.0
        return min(max(self.epochs_done / self.epoch_limit, by_time), 1.0)

    @property
    def finished(self) -> bool:
        return self.progress >= 1 or self.stop_training

    def state_dict(self) -> dict:
        epoch, batches = divmod(self._epoch * len(self.dataloader) + self.batch_idx, len(self.dataloader))
        samples = batches * self.batch_size * self.runner.world_size
        return dict(epoch=epoch, samples=samples, iter=self._iter, seconds=self.seconds)

    def load_state_dict(self, state: dict) -> None:
        self._epoch, self._iter, self.seconds = state["epoch"], state["iter"], state["seconds"]
        self.batch_idx = min(
            state["samples"] // (self.batch_size * self.runner.world_size), len(self.dataloader) - 1
        )

    def run(self) -> torch.nn.Module:
        runner = self.runner
        for group in runner.optim_wrapper.optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
            group.setdefault("initial_momentum", group.get("momentum"))
            group.setdefault("initial_weight_decay", group["weight_decay"])
        norms = (module for module in runner.model.modules() if isinstance(module, _BatchNorm))
        self._norm_momenta = {norm: norm.momentum for norm in norms if norm.momentum}
        runner.call_hook("before_train")
        self._clock = time.monotonic() - self.seconds
        validated = False
        while not self.finished:
            self.run_epoch()
            self._decide_current_val_interval()
            validated = self.finished or (self._epoch >= self.val_begin and self._epoch % self.val_interval == 0)
            if validated and runner.val_loop is not None:
                runner.val_loop.run()
        if not validated and runner.val_loop is not None:  # resumed after the last batch
            runner.val_loop.run()
        runner.call_hook("after_train")
        return runner.model

    def run_epoch(self) -> None:
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        self.sampler.skip = self.batch_idx * self.batch_size
        self._plan()
        for batch in self.dataloader:
            self.run_iter(self.batch_idx, batch)
            if self.finished:
                break
        self.runner.call_hook("after_train_epoch")
        if self.batch_idx == len(self.dataloader):
            self._epoch, self.batch_idx = self._epoch + 1, 0

    def run_iter(self, idx: int, data_batch: Any) -> None:
        runner, wrapper = self.runner, self.runner.optim_wrapper
        warmth = self.schedule.warmth(self._iter, len(self.dataloader), self.progress)
        batch = self.batch_size * runner.world_size
        self.pending += 1
        wrapper.update_now = (
            self.pending >= self.schedule.accumulation(batch, self._max_iters, warmth)
            or idx + 1 == len(self.dataloader)
            or (self.minutes is not None and self.seconds + 2 * self.last_step_seconds >= 60 * self.minutes)
        )
        wrapper.loss_factor = batch / self.schedule.nominal_batch if self.schedule.mean_loss else 1.0
        self._set_rates(warmth, self.pending * batch)
        runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        outputs = runner.model.train_step(data_batch, optim_wrapper=wrapper)
        # One transfer from the device, where each hook would make its own.
        outputs = dict(zip(outputs, torch.stack([value.detach().float() for value in outputs.values()]).cpu()))
        self._check_finite(float(outputs["loss"]))
        if wrapper.update_now:
            self.pending = 0
            self._share_statistics()
        self.batch_idx = idx + 1
        self._tick()
        self._plan()
        runner.call_hook("after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs)
        self._iter += 1

    def _set_rates(self, warmth: float, images: int) -> None:
        schedule, factor = self.schedule, self.schedule.lr_factor(self.progress)
        for group in self.runner.optim_wrapper.optimizer.param_groups:
            sgd = group["initial_momentum"] is not None  # the bias rate would wreck an adaptive optimizer
            start = schedule.warmup_bias_lr if sgd and group.get("role") == "biases" else 0.0
            group["lr"] = start + (group["initial_lr"] * factor - start) * warmth
            if sgd:
                cold = schedule.warmup_momentum
                group["momentum"] = cold + (group["initial_momentum"] - cold) * warmth
                group["weight_decay"] = group["initial_weight_decay"] * images / schedule.nominal_batch
        # The first running statistics are plain means, so that a short run keeps nothing of their initial values.
        for norm, momentum in self._norm_momenta.items():
            if norm.momentum != (wanted := max(momentum, 1 / (self._iter + 1))):
                norm.momentum = wanted

    def _tick(self) -> None:
        seconds = torch.tensor(time.monotonic() - self._clock, dtype=torch.float64)
        if self.minutes:
            broadcast(seconds)  # all ranks must stop at the same batch
        self.last_step_seconds, self.seconds = float(seconds) - self.seconds, float(seconds)

    def _plan(self) -> None:
        """Estimate the run's length, and tell the sampler whether mosaic is still on."""
        epochs = self.epochs_done / self.progress if self.progress else 1 if self.minutes else self.epoch_limit
        self._max_epochs = math.ceil(round(epochs, 6))
        self._max_iters = max(round(epochs * len(self.dataloader)), 1)
        self.sampler.mosaic = self.schedule.mosaic(self.progress, epochs)

    def _check_finite(self, loss: float) -> None:
        self.bad_steps = 0 if math.isfinite(loss) else self.bad_steps + 1
        if self.bad_steps >= MAX_BAD_STEPS:
            raise AerodetError(
                f"the loss has been {loss} for {MAX_BAD_STEPS} batches, so training stops. {NAN_ADVICE}"
            )

    def _share_statistics(self) -> None:
        """Without SyncBN each rank's running statistics drift apart; average them."""
        if self.runner.world_size > 1:
            norms = [norm for norm in self._norm_momenta if not isinstance(norm, torch.nn.SyncBatchNorm)]
            if norms:
                all_reduce_params([b for norm in norms for b in (norm.running_mean, norm.running_var)], op="mean")
