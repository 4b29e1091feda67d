"""When a run saves, and what a resumed run makes up for."""

import re
import time
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop
from mmyolo.registry import HOOKS

from aerodet.engine.loop import FittedTrainLoop
from aerodet.errors import AerodetError
from aerodet.files import write_text
from aerodet.spec.resume import BEST, LAST
from aerodet.weights.checkpoint import read_checkpoint

MAX_SAVING_SHARE = 0.05


@HOOKS.register_module()
class RunCheckpointHook(Hook):
    """Replaces `last.pth` after each epoch, and `best.pth` after validation.

    Where epochs take seconds, `last.pth` skips some, so that saving takes at most 5% of the run.

    Args:
        minutes: Also save this often within an epoch, if the loop can resume there.
        interval: Also keep `epoch_N.pth` for every `interval`-th epoch, the latest `max_keep_ckpts` of them.
        save_best: The metric to maximise; "auto" takes the first one reported.
    """

    priority = "VERY_LOW"

    def __init__(
        self, minutes: float = 5, interval: int = 0, max_keep_ckpts: int = -1, save_best: str | None = "auto"
    ) -> None:
        self.minutes, self.interval = minutes, interval
        self.max_keep_ckpts, self.save_best = max_keep_ckpts, save_best
        self.best_score = float("-inf")
        self._saved_at: float | None = None  # None outside training
        self._saving_took = 0.0

    def before_train(self, runner: Any) -> None:
        if self.interval > 0 and isinstance(runner.train_loop, IterBasedTrainLoop):
            raise AerodetError("RunCheckpointHook's interval counts epochs; for iterations, use CheckpointHook")
        self._saved_at = time.monotonic()
        best = Path(runner.work_dir, BEST)
        if (
            runner.rank == 0 and runner._resume and best.exists()
        ):  # it may be newer than the checkpoint resumed from
            self.best_score = read_checkpoint(best)["meta"].get("score", self.best_score)

    def _seconds_unsaved(self) -> float:
        return time.monotonic() - (self._saved_at or 0)

    @master_only
    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        by_iterations = isinstance(runner.train_loop, IterBasedTrainLoop)
        within_epoch = not self.end_of_epoch(runner.train_dataloader, batch_idx)
        resumable = by_iterations or (isinstance(runner.train_loop, FittedTrainLoop) and within_epoch)
        if resumable and runner.optim_wrapper.should_update() and self._seconds_unsaved() >= 60 * self.minutes:
            self._save_last(runner, runner.iter + 1)

    @master_only
    def after_train_epoch(self, runner: Any) -> None:
        whole = runner.iter % len(runner.train_dataloader) == 0
        numbered = whole and self.every_n_epochs(runner, self.interval)
        if numbered:
            self._save(runner, f"epoch_{runner.epoch + 1}.pth", runner.iter)
            kept = [path for path in Path(runner.work_dir).iterdir() if re.fullmatch(r"epoch_\d+\.pth", path.name)]
            kept.sort(key=lambda path: path.stat().st_mtime_ns)
            if self.max_keep_ckpts > 0:
                for old in kept[: -self.max_keep_ckpts]:
                    old.unlink()
        final = runner.iter >= runner.max_iters or runner.train_loop.stop_training
        unsaved = self._seconds_unsaved()
        if numbered or final or unsaved * MAX_SAVING_SHARE >= self._saving_took or unsaved >= 60 * self.minutes:
            self._save_last(runner, runner.iter)

    def _save_last(self, runner: Any, batches: int) -> None:
        start = time.monotonic()
        self._save(runner, LAST, batches)
        write_text(Path(runner.work_dir, "last_checkpoint"), str(Path(runner.work_dir, LAST)))  # for MMEngine
        self._saved_at = time.monotonic()
        self._saving_took = self._saved_at - start

    @staticmethod
    def _save(runner: Any, name: str, batches: int) -> None:
        epochs = (
            0 if isinstance(runner.train_loop, IterBasedTrainLoop) else batches // len(runner.train_dataloader)
        )
        runner.save_checkpoint(runner.work_dir, name, meta=dict(epoch=epochs, iter=batches))

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict | None = None) -> None:
        if not self.save_best or not metrics or self._saved_at is None:
            return
        if runner.iter == 0:  # a folder with `best.pth` alone could not be resumed
            self._save_last(runner, 0)
        key = next(iter(metrics)) if self.save_best == "auto" else self.save_best
        if key not in metrics:
            raise AerodetError(f"save_best={key} is not among the metrics, such as {', '.join(list(metrics)[:3])}")
        if metrics[key] > self.best_score:
            self.best_score = metrics[key]
            meta = dict(metric=key, score=float(metrics[key]), epoch=runner.epoch, iter=runner.iter)
            runner.save_checkpoint(
                runner.work_dir, BEST, save_optimizer=False, save_param_scheduler=False, meta=meta
            )

    @master_only
    def after_train(self, runner: Any) -> None:
        if runner.val_loop or runner.train_loop.stop_training:  # now with the threshold that validation found
            self._save_last(runner, runner.iter)


class OpeningValidationHook(Hook):
    """Runs the validation that is due where a run starts.

    That is the one which follows a resumed checkpoint, and with `val_begin=0` one of the starting weights.
    """

    priority = "LOWEST"

    def before_train(self, runner: Any) -> None:
        loop = runner.train_loop
        loop._decide_current_val_interval()
        done, rest = runner.iter, 0
        if not isinstance(loop, IterBasedTrainLoop):
            done, rest = divmod(runner.iter, len(runner.train_dataloader))
        due = not rest and done >= loop.val_begin and done % loop.val_interval == 0
        if runner.val_loop is not None and (due or runner.iter >= runner.max_iters):
            runner.val_loop.run()
