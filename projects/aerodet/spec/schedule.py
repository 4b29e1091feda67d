"""YOLOv8's schedule as a function of a run's progress, so that it fits runs of any length."""

import math
from dataclasses import dataclass

from aerodet.errors import AerodetError
from aerodet.trees import lookup, type_of

SHAPES = {"linear": lambda progress: progress, "cosine": lambda progress: (1 - math.cos(math.pi * progress)) / 2}
SCHEDULE_RATE_KEYS = ("shape", "final_lr_factor", "warmup_momentum", "warmup_bias_lr")  # which only set rates


def scheduler_of(cfg: dict) -> str | None:
    """Return the name of what sets a config's learning rate in the place of `train_cfg.schedule`, if anything."""
    hook = type_of(lookup(cfg, "default_hooks.param_scheduler"))
    if hook in ("", "ParamSchedulerHook"):
        return "param_scheduler" if cfg.get("param_scheduler") else None
    if cfg.get("param_scheduler") and hook.startswith(("YOLOv5", "PPYOLOE")):
        raise AerodetError(
            f"param_scheduler and {hook} would both set the rate. To use the first, set "
            "default_hooks = dict(param_scheduler=dict(_delete_=True, type='ParamSchedulerHook'))"
        )
    return hook


@dataclass(frozen=True)
class Schedule:
    """`progress` runs from 0 to 1, and `step` counts batches from 0. docs/training.md explains each value."""

    shape: str = "cosine"
    final_lr_factor: float = 0.01
    warmup_epochs: float = 3.0
    warmup_min_steps: int = 100
    warmup_max_share: float = 0.1
    warmup_momentum: float = 0.8
    warmup_bias_lr: float = 0.1
    nominal_batch: int = 64
    mean_loss: bool = False
    min_updates: int = 2000
    close_mosaic_epochs: float = 10.0
    close_mosaic_max_share: float = 0.2

    def __post_init__(self) -> None:
        if self.shape not in SHAPES:
            raise AerodetError(f"the schedule's shape must be one of {', '.join(SHAPES)}, not {self.shape!r}")

    def lr_factor(self, progress: float) -> float:
        """Return the rate after warm-up, as a share of the optimizer's."""
        return 1 + (self.final_lr_factor - 1) * SHAPES[self.shape](progress)

    def warmup(self, step: int, steps_per_epoch: int, progress: float) -> float:
        """Return how far warm-up has come: 0 at its start, and 1 from its end."""
        steps = max(self.warmup_epochs * steps_per_epoch, self.warmup_min_steps)
        if not steps or not self.warmup_max_share:
            return 1.0
        return min(max(step / steps, progress / self.warmup_max_share), 1.0)

    def accumulation(self, batch: int, total_steps: float, warmup: float) -> int:
        """Return the batches an update: enough for the nominal batch, unless that leaves too few updates."""
        full = max(min(round(self.nominal_batch / batch), int(total_steps // max(self.min_updates, 1))), 1)
        return round(1 + (full - 1) * warmup)

    def mosaic_epochs(self, total_epochs: float) -> float:
        """Return how many epochs of a run have mosaic."""
        return total_epochs - min(self.close_mosaic_epochs, self.close_mosaic_max_share * total_epochs)
