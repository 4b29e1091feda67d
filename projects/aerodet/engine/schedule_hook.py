"""YOLOv8's schedule as a hook, for any training loop."""

from typing import Any

from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from aerodet.datasets.dataset import aerial_datasets_in
from aerodet.datasets.sampler import TicketSampler
from aerodet.engine.optim import SummingOptimWrapper
from aerodet.errors import AerodetError
from aerodet.spec.schedule import Schedule, scheduler_of


@HOOKS.register_module()
class ScheduleHook(Hook):
    """Before each batch, sets the learning rate, the accumulation and mosaic from the run's progress.

    It leaves the rate to a `param_scheduler`, and accumulation to a stock optimizer wrapper. Its arguments are
    those of `Schedule`.
    """

    priority = 9  # before MMEngine notes the rate for its log

    def __init__(self, **schedule: Any) -> None:
        self.schedule = Schedule(**schedule)
        self.pending = 0  # batches since the last update

    def before_train(self, runner: Any) -> None:
        self.sets_rates = scheduler_of(runner.cfg.to_dict()) is None
        self.datasets = aerial_datasets_in(runner.train_dataloader.dataset)
        self.batches = runner.train_dataloader.batch_sampler
        if self.schedule.mean_loss and not isinstance(runner.optim_wrapper, SummingOptimWrapper):
            raise AerodetError(
                "train_cfg.schedule.mean_loss needs aerodet's optimizer wrapper; a stock one takes the mean itself"
            )
        for group in runner.optim_wrapper.param_groups:
            group.setdefault("initial_lr", group["lr"])
            group.setdefault("initial_momentum", group.get("momentum"))
            group.setdefault("initial_weight_decay", group.get("weight_decay", 0))
        self._plan_mosaic(runner, runner.iter)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        per_epoch, progress = len(runner.train_dataloader), runner.iter / runner.max_iters
        warmup = self.schedule.warmup(runner.iter, per_epoch, progress)
        if self.sets_rates:
            self._set_rates(runner.optim_wrapper.param_groups, progress, warmup)
        if isinstance(runner.optim_wrapper, SummingOptimWrapper):
            self._plan_update(runner, warmup, ends_epoch=(batch_idx + 1) % per_epoch == 0)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._plan_mosaic(runner, runner.iter + 1)

    def _set_rates(self, groups: list[dict], progress: float, warmup: float) -> None:
        schedule = self.schedule
        for group in groups:
            sgd = group["initial_momentum"] is not None  # the bias rate would wreck an adaptive optimizer
            start = schedule.warmup_bias_lr if sgd and group.get("role") == "biases" else 0.0
            group["lr"] = start + (group["initial_lr"] * schedule.lr_factor(progress) - start) * warmup
            if sgd and group["initial_momentum"]:
                cold = schedule.warmup_momentum
                group["momentum"] = cold + (group["initial_momentum"] - cold) * warmup

    def _plan_update(self, runner: Any, warmup: float, ends_epoch: bool) -> None:
        schedule, images = self.schedule, self.batches.batch_size * runner.world_size
        self.pending += 1
        enough = self.pending >= schedule.accumulation(images, runner.max_iters, warmup)
        update = enough or ends_epoch or self.is_last_train_iter(runner)
        runner.optim_wrapper.plan_batch(update, images / schedule.nominal_batch if schedule.mean_loss else 1.0)
        for group in runner.optim_wrapper.param_groups:
            if group["initial_momentum"] is not None:  # SGD adds the decay to a gradient that is a sum over images
                group["weight_decay"] = (
                    group["initial_weight_decay"] * self.pending * images / schedule.nominal_batch
                )
        if update:
            self.pending = 0

    def _plan_mosaic(self, runner: Any, done: int) -> None:
        per_epoch = len(runner.train_dataloader)
        epochs = self.schedule.mosaic_epochs(runner.max_iters / per_epoch)
        if isinstance(sampler := getattr(self.batches, "sampler", None), TicketSampler):
            sampler.close_mosaic_after(epochs)
        for dataset in self.datasets:  # for other samplers, and for wrappers that hand on a plain index
            dataset.set_mosaic(done < epochs * per_epoch - 1e-9)
