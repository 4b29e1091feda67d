"""What a run shows on the console. MMEngine's full log goes to the run's folder."""

import math
import sys
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS
from tqdm import tqdm

from aerodet.evaluation.report import write_json


def say(text: str) -> None:
    tqdm.write(text)
    sys.stdout.flush()


def _bar(**kwargs: Any) -> tqdm:
    return tqdm(mininterval=0.2 if sys.stderr.isatty() else 30, dynamic_ncols=True, smoothing=0, **kwargs)


@HOOKS.register_module()
class ProgressHook(Hook):
    """A bar with the time left, a line per validation, the results tables, and `scores.json`."""

    priority = "LOW"

    def __init__(self) -> None:
        self.bar: tqdm | None = None
        self.images: tqdm | None = None
        self.loss: float | None = None

    @staticmethod
    def _describe(*loaders: Any) -> None:
        for loader in loaders:
            for line in getattr(loader.dataset, "summary", ()):
                say(line)

    @master_only
    def before_train(self, runner: Any) -> None:
        self._describe(runner.train_dataloader, *([runner.val_dataloader] if runner.val_loop else []))
        parameters = sum(parameter.numel() for parameter in runner.model.parameters())
        device = next(runner.model.parameters()).device.type
        size = f"{parameters / 1e6:.2f} M parameters"
        say(f"Training {size} on {runner.world_size} × {device} into {runner.work_dir}")
        layout = "{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
        self.bar = _bar(total=1.0, initial=runner.train_loop.progress, bar_format=layout, miniters=0)

    @master_only
    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        assert self.bar is not None
        loss = float(outputs["loss"].detach()) / (len(data_batch["inputs"]) * runner.world_size)
        if math.isfinite(loss):
            self.loss = loss if self.loss is None else 0.95 * self.loss + 0.05 * loss
        about = "~" if runner.train_loop.minutes else ""
        self.bar.set_postfix_str(
            f"epoch {runner.epoch + 1}/{about}{runner.max_epochs}, loss {self.loss or loss:.3f}", False
        )
        self.bar.n = runner.train_loop.progress
        self.bar.update(0)

    @master_only
    def before_test(self, runner: Any) -> None:
        self._describe(runner.test_dataloader)

    @master_only
    def _before_epoch(self, runner: Any, mode: str = "train") -> None:
        if mode != "train" and sys.stderr.isatty():
            self.images = _bar(total=len(getattr(runner, f"{mode}_dataloader")), desc="scoring", leave=False)

    def _after_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None, mode: str = ""
    ) -> None:
        if self.images is not None:
            self.images.update()

    def close_bars(self, runner: Any) -> None:
        """The runner calls this after an error too, so that the message comes last."""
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
        headline = "  ".join(
            f"{key} {value:.4f}" for key, value in metrics.items() if key.endswith(("/AP", "/AP50"))
        )
        if self.bar is not None:
            say(f"epoch {runner.train_loop.epochs_done:.4g}  {headline}")

    @master_only
    def after_train(self, runner: Any) -> None:
        self.close_bars(runner)
        if runner.val_loop is not None:
            self._results(runner, runner.val_evaluator, self.metrics, Path(runner.work_dir))

    @master_only
    def after_test_epoch(self, runner: Any, metrics: Any = None) -> None:
        self._close_images()
        self._results(runner, runner.test_evaluator, metrics, Path(runner.log_dir))

    @staticmethod
    def _results(runner: Any, evaluator: Any, metrics: dict, folder: Path) -> None:
        report = "\n\n".join(metric.report(folder) for metric in evaluator.metrics if hasattr(metric, "report"))
        report = report or "\n".join(f"{key}: {value}" for key, value in metrics.items())
        runner.logger.info(f"\n{report}")
        say(f"\n{report}")
        if metrics:
            write_json(folder / "scores.json", metrics)  # of every metric, ours or not
            say(f"\nScores and plots are in {folder}")
