"""What a run shows on the console. MMEngine's full log goes to the run's folder."""

import math
import shlex
import sys
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS
from tqdm import tqdm

from aerodet.engine.optim import SummingOptimWrapper, with_precision
from aerodet.engine.schedule_hook import ScheduleHook
from aerodet.evaluation.metric import ProtocolMetric
from aerodet.evaluation.outcome import TABLES_FILE, Outcome
from aerodet.evaluation.report import class_table, write_json
from aerodet.spec.resume import BEST
from aerodet.spec.schedule import scheduler_of
from aerodet.weights.checkpoint import read_checkpoint
from aerodet.weights.meta import Meta


def say(*lines: str) -> None:
    """Print above the progress bar."""
    for line in lines:
        tqdm.write(line)
    sys.stdout.flush()


def _outcomes(loop: Any) -> list[Outcome]:
    """Of the latest run of a validation or test loop."""
    metrics = loop.evaluator.metrics if loop else ()
    return [each.outcome for each in metrics if isinstance(each, ProtocolMetric) and each.outcome]


def best_threshold(runner: Any) -> float | None:
    """Return the score threshold of the best F1 in the runner's latest validation, if it had one."""
    best = next((outcome.curves.best() for outcome in _outcomes(runner.val_loop) if outcome.scores), None)
    return best[0] if best else None


def _save_report(runner: Any, loop: Any, metrics: dict[str, float], folder: Path) -> str:
    """Save the scores and plots of the latest run of a validation or test loop, and return all their tables."""
    report = "\n\n".join(outcome.report(folder) for outcome in _outcomes(loop))
    report = report or "\n".join(f"{key}: {value}" for key, value in metrics.items())
    runner.logger.info(f"\n{report}")
    write_json(folder / "scores.json", metrics)  # of every metric, ours or not
    return report


def _next_steps(best_file: Path, batches_an_epoch: int) -> list[str]:
    """Say what a run's best checkpoint is, and how to use it."""
    best = Meta.of(read_checkpoint(best_file), best_file)
    lines = [
        f"{best_file} is from epoch {best.iter / batches_an_epoch:.4g}, with {best.metric} {best.score or 0:.4f}."
    ]
    if best.conf is None:
        lines.append("It has learnt too little to store a score threshold, so expect many false boxes or none.")
    else:
        lines.append(f"Its F1 is best at the score threshold {best.conf:g}, which it stores for `detect`.")
    return [*lines, "", f"Next: aerodet detect {shlex.quote(str(best_file))} IMAGES --out found"]


def _bar(**kwargs: Any) -> tqdm:
    return tqdm(mininterval=0.2 if sys.stderr.isatty() else 30, dynamic_ncols=True, smoothing=0, **kwargs)


@HOOKS.register_module()
class ProgressHook(Hook):
    """A bar with the time left, a line per validation, a closing summary, and the files of scores.

    Args:
        test_report: Whether a test gets the tables and the file too.
    """

    priority = "LOW"

    def __init__(self, test_report: bool = True) -> None:
        self.test_report = test_report
        self.bar: tqdm | None = None
        self.images: tqdm | None = None
        self.loss: float | None = None
        self.metrics: dict[str, float] = {}

    @master_only
    def before_train(self, runner: Any) -> None:
        parameters = sum(parameter.numel() for parameter in runner.model.parameters())
        device = with_precision(next(runner.model.parameters()).device.type, runner.optim_wrapper)
        size = f"{parameters / 1e6:.2f} M parameters"
        say(f"Training {size} on {runner.world_size} × {device} into {runner.work_dir}")
        if scheduler := scheduler_of(runner.cfg.to_dict()):
            say(f"The learning rate follows {scheduler} alone")
        elif not any(isinstance(hook, ScheduleHook) for hook in runner.hooks):
            say("The learning rate is constant: the config has no train_cfg.schedule and no param_scheduler")
        if not isinstance(runner.optim_wrapper, SummingOptimWrapper):
            say(f"{type(runner.optim_wrapper).__name__} alone decides accumulation and precision")
        layout = "{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
        self.bar = _bar(total=1.0, initial=min(runner.iter / runner.max_iters, 1), bar_format=layout, miniters=0)

    @master_only
    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        assert self.bar is not None
        loss = float(outputs["loss"].detach()) / (len(data_batch["inputs"]) * runner.world_size)
        if math.isfinite(loss):
            self.loss = loss if self.loss is None else 0.95 * self.loss + 0.05 * loss
        per_epoch, about = len(runner.train_dataloader), "~" if runner.cfg.train_cfg.get("minutes") else ""
        epoch = f"{runner.iter // per_epoch + 1}/{about}{math.ceil(runner.max_iters / per_epoch)}"
        self.bar.set_postfix_str(f"epoch {epoch}, loss {self.loss or loss:.3f}", False)
        self.bar.n = (runner.iter + 1) / runner.max_iters
        self.bar.update(0)

    @master_only
    def _before_epoch(self, runner: Any, mode: str = "train") -> None:
        if mode != "train" and sys.stderr.isatty():
            self.images = _bar(total=len(getattr(runner, f"{mode}_dataloader")), desc="scoring", leave=False)

    def _after_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None, mode: str = ""
    ) -> None:
        if self.images is not None:
            self.images.update()

    def close_bars(self) -> None:
        """Take the bars off the console."""
        self._close_images()
        if self.bar is not None:
            self.bar.close()
            self.bar = None

    def _close_images(self) -> None:
        if self.images is not None:
            self.images.close()
            self.images = None

    @master_only
    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        self._close_images()
        self.metrics = metrics
        headline = {
            key: value for key, value in metrics.items() if key.endswith(("/AP", "/AP50", "mAP", "mAP_50"))
        }
        if self.bar is not None:
            scores = "  ".join(f"{key} {value:.4f}" for key, value in headline.items())
            say(f"epoch {runner.iter / len(runner.train_dataloader):.4g}  {scores}")

    @master_only
    def after_test_epoch(self, runner: Any, metrics: Any = None) -> None:
        self._close_images()
        if self.test_report and metrics:
            report = _save_report(runner, runner.test_loop, metrics, Path(runner.log_dir))
            say("", report, "", f"Scores and plots are in {runner.log_dir}")

    @master_only
    def after_train(self, runner: Any) -> None:
        self.close_bars()
        if not self.metrics:
            return
        folder = Path(runner.work_dir)
        report = _save_report(runner, runner.val_loop, self.metrics, folder)
        scores = [each for outcome in _outcomes(runner.val_loop) for each in outcome.scores]
        if scores:
            say("", class_table(scores[0]), "")
            say(f"That is the last validation. {folder / TABLES_FILE} has more tables, and plots lie beside it.")
        else:
            say("", report, "", f"These scores are saved in {folder}")
        if (folder / BEST).is_file():
            say(*_next_steps(folder / BEST, len(runner.train_dataloader)))
