"""When a run saves."""

import time
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from aerodet.engine.run_folder import BEST, LAST
from aerodet.files import write_text
from aerodet.weights.checkpoint import read_checkpoint

MAX_SAVING_SHARE = 0.05


@HOOKS.register_module()
class RunCheckpointHook(Hook):
    """Replaces `last.pth` after each epoch and every `minutes` within one, and `best.pth` after validation.

    Where epochs take seconds, `last.pth` skips some, so that saving takes at most 5% of the run.

    Args:
        interval: Also keep `epoch_N.pth` for every `interval`-th epoch, the latest `max_keep_ckpts` of them.
        save_best: The metric to maximise; "auto" takes the first one reported.
    """

    priority = "VERY_LOW"

    def __init__(
        self, minutes: float = 5, interval: int = 0, max_keep_ckpts: int = -1, save_best: str | None = "auto"
    ) -> None:
        self.minutes, self.interval, self.max_keep_ckpts, self.save_best = (
            minutes,
            interval,
            max_keep_ckpts,
            save_best,
        )
        self.best_score = float("-inf")
        self._saving_took = 0.0

    @master_only
    def before_train(self, runner: Any) -> None:
        self._saved_at = time.monotonic()
        best = Path(runner.work_dir, BEST)
        if best.exists():  # it may be newer than the checkpoint resumed from
            self.best_score = read_checkpoint(best)["meta"].get("score", self.best_score)

    @master_only
    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        loop, since = runner.train_loop, time.monotonic() - self._saved_at
        epoch_ended = self.end_of_epoch(runner.train_dataloader, batch_idx)
        if epoch_ended and self.every_n_epochs(runner, self.interval):
            self._save(runner, f"epoch_{runner.epoch + 1}.pth")
            kept = sorted(Path(runner.work_dir).glob("epoch_*.pth"), key=lambda path: path.stat().st_mtime_ns)
            for old in kept[: -self.max_keep_ckpts] if self.max_keep_ckpts > 0 else ():
                old.unlink()
        elif not loop.finished and not (
            (epoch_ended and since * MAX_SAVING_SHARE >= self._saving_took)
            or (not loop.pending and since >= 60 * self.minutes)
        ):
            return
        start = time.monotonic()
        self._save(runner, LAST)
        write_text(Path(runner.work_dir, "last_checkpoint"), str(Path(runner.work_dir, LAST)))  # for MMEngine
        self._saved_at = time.monotonic()
        self._saving_took = self._saved_at - start

    @staticmethod
    def _save(runner: Any, name: str) -> None:
        runner.save_checkpoint(runner.work_dir, name, meta=dict(iter=runner.iter + 1))

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict | None = None) -> None:
        if not self.save_best or not metrics or not hasattr(self, "_saved_at"):
            return
        key = next(iter(metrics)) if self.save_best == "auto" else self.save_best
        if metrics[key] > self.best_score:
            self.best_score = metrics[key]
            runner.save_checkpoint(
                runner.work_dir, BEST, save_optimizer=False, meta=dict(metric=key, score=metrics[key])
            )
