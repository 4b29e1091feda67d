"""The training loop: bounded by epochs, minutes or both, and resumable within an epoch."""

import math
import time
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import torch
from mmengine.dist import broadcast
from mmengine.runner import EpochBasedTrainLoop
from mmyolo.registry import LOOPS
from torch.utils.data import BatchSampler

from aerodet.datasets.sampler import TicketSampler
from aerodet.engine.schedule_hook import ScheduleHook
from aerodet.errors import AerodetError

_UNBOUNDED = 10**9


@LOOPS.register_module()
class FittedTrainLoop(EpochBasedTrainLoop):
    """MMEngine's loop over epochs, which can also end on time, and start and end within an epoch.

    Args:
        max_epochs, minutes: The first of them to run out ends the run. With `minutes`, the `max_epochs` and
            `max_iters` that hooks see are estimates until the last batch.
        schedule: The arguments of a `ScheduleHook` to add to the runner.
    """

    _max_iters: int
    _iter: int
    _epoch: int

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int | None = None,
        minutes: float | None = None,
        schedule: dict | None = None,
        **kwargs: Any,
    ) -> None:
        if not max_epochs and not minutes:
            raise AerodetError("train_cfg needs max_epochs or minutes")
        super().__init__(runner, dataloader, max_epochs or _UNBOUNDED, **kwargs)
        self.minutes, self.seconds = minutes, 0.0
        self._iter_limit = self._max_iters
        if schedule is not None:
            runner.register_hook(ScheduleHook(**schedule))

    @property
    def finished(self) -> bool:
        out_of_time = self.minutes is not None and self.seconds >= 60 * self.minutes
        return self._iter >= self._iter_limit or out_of_time or self.stop_training

    def resume_at(self, epoch: int, batches: int, seconds: float) -> None:
        """Go on after `batches` of `epoch`, with `seconds` of the time used."""
        self._epoch, self.seconds = epoch, seconds
        self._iter = epoch * len(self.dataloader) + min(batches, len(self.dataloader) - 1)

    def run(self) -> torch.nn.Module:
        runner = self.runner
        self._estimate_length(self._iter)
        runner.call_hook("before_train")
        self._started_at = time.monotonic() - self.seconds
        while not self.finished:
            self.run_epoch()
            self._decide_current_val_interval()
            due = self._epoch >= self.val_begin and self._epoch % self.val_interval == 0
            if (due or self.finished) and runner.val_loop is not None:
                runner.val_loop.run()
        runner.call_hook("after_train")
        return runner.model

    def _batches_from(self, first: int) -> Iterable:
        batches = self.dataloader.batch_sampler
        if type(batches) is BatchSampler and isinstance(batches.sampler, TicketSampler):
            batches.sampler.follow_batches(batches.batch_size, first)
            return self.dataloader
        return islice(self.dataloader, first, None)  # which loads the earlier ones in vain

    def run_epoch(self) -> None:
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        first = self._iter % len(self.dataloader)
        for idx, batch in enumerate(self._batches_from(first), first):
            self.run_iter(idx, batch)
            if self.finished:
                break
        self.runner.call_hook("after_train_epoch")
        self._epoch = self._iter // len(self.dataloader)

    def run_iter(self, idx: int, data_batch: Any) -> None:
        runner = self.runner
        runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        # Whatever is random in the model, such as dropout, comes out the same after a resume.
        seed = np.random.SeedSequence((runner.seed, self._iter, runner.rank)).generate_state(1)
        torch.default_generator.manual_seed(int(seed[0]))
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(int(seed[0]))
        outputs = runner.model.train_step(data_batch, optim_wrapper=runner.optim_wrapper)
        # One transfer from the device, where each hook would make its own.
        outputs = dict(
            zip(outputs, torch.stack([value.detach().float().mean() for value in outputs.values()]).cpu())
        )
        seconds = torch.tensor(time.monotonic() - self._started_at, dtype=torch.float64)
        if self.minutes:
            broadcast(seconds)  # all ranks must stop at the same batch
        self.seconds = float(seconds)
        self._estimate_length(self._iter + 1)
        runner.call_hook("after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs)
        self._iter += 1

    def _estimate_length(self, done: int) -> None:
        """With `done` batches behind it, how many a run has time for at this pace."""
        if not self.minutes:
            return
        used = self.seconds / (60 * self.minutes)
        if used >= 1:
            batches = done
        elif used > 0:
            batches = max(round(done / used), done + 1)
        else:
            batches = len(self.dataloader)
        self._max_iters = min(batches, self._iter_limit)
        self._max_epochs = math.ceil(self._max_iters / len(self.dataloader))
