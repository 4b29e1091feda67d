"""A higher rate for fine-tuning where the starting weights do poorly on the new data."""

from typing import Any

from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from aerodet.engine.progress import say
from aerodet.spec.fine_tuning import LR_FACTOR, RATE_HOOK

FITTING_AP50 = 0.5  # weights that score this much need only small steps


@HOOKS.register_module()
class FineTuningRateHook(Hook):
    """Raises the rate once, after the validation of the starting weights.

    At an AP50 of 0.5 or more it stays as it is. Below that it grows geometrically, to ten times as much at 0.
    """

    def after_val_epoch(self, runner: Any, metrics: dict | None = None) -> None:
        score = next((value for key, value in (metrics or {}).items() if key.endswith("/AP50")), None)
        if runner.iter or score is None:
            return
        # Checkpoints store the config, so a resumed run keeps the rate and does not raise it again.
        runner.cfg.default_hooks.pop(RATE_HOOK, None)
        if not 0 <= score < FITTING_AP50:
            return
        factor = LR_FACTOR ** (score / FITTING_AP50 - 1)
        optimizer = runner.cfg.optim_wrapper.optimizer
        optimizer.lr *= factor
        for group in runner.optim_wrapper.param_groups:
            for key in group.keys() & {"lr", "initial_lr"}:
                group[key] *= factor
        if runner.rank == 0:
            say(f"The starting weights score only {score:.3f} AP50 here, so the rate rises to {optimizer.lr:.2g}")
