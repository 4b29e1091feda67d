"""One row at one seed, in a process of its own: train or resume, test, and record the result."""

import json
import math
import os
import statistics
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook

from aerodet.analysis.cost import count
from aerodet.analysis.sweep.columns import figures_of
from aerodet.analysis.sweep.store import FORMAT_VERSION, RunFolder
from aerodet.console import guarded
from aerodet.engine.jobs import build_tester, train
from aerodet.engine.run_folder import BEST, LAST
from aerodet.evaluation.report import write_json
from aerodet.spec.model import network_size


class _Stopwatch(Hook):
    """Seconds an image, from the loaded frame to boxes on the host."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def before_test_iter(self, *args: Any, **kwargs: Any) -> None:
        self.start = time.perf_counter()

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.seconds.append((time.perf_counter() - self.start) / len(outputs))


def read_curves(folder: Path, protocol: str) -> dict[str, list[tuple[int, float]]]:
    """By epoch, from MMEngine's logs. What a resumed run did again counts once."""
    losses: dict[int, tuple[int, float]] = {}
    curves: dict[str, dict[int, float]] = {"AP50": {}, "AP": {}}
    for log in sorted(folder.glob("*/vis_data/scalars.json")):
        for line in log.read_text().split("\n")[:-1]:  # a killed run may leave half a line
            values = json.loads(line)
            if "loss" in values:
                losses[values["step"]] = values["epoch"], values["loss"]
            for key in ("AP50", "AP"):
                if f"{protocol}/{key}" in values:
                    curves[key][values["step"]] = values[f"{protocol}/{key}"]
    by_epoch = defaultdict(list)
    for epoch, loss in losses.values():
        by_epoch[epoch].append(loss)
    curves["loss"] = {epoch: statistics.fmean(values) for epoch, values in by_epoch.items()}
    return {
        key: sorted(point for point in curve.items() if math.isfinite(point[1])) for key, curve in curves.items()
    }


def run_job(folder: str) -> None:
    run = RunFolder(Path(folder))
    loop = train(run.config, run.path, resume=True).train_loop
    trained = dict(epochs=loop.epochs_done, training_seconds=loop.seconds)
    del loop
    tester = build_tester(run.config, run.path / (BEST if (run.path / BEST).exists() else LAST), run.path / "test")
    tester.register_hook(stopwatch := _Stopwatch(), "HIGHEST")
    tester.test()
    result = figures_of(next(m.outcome for m in tester.test_evaluator.metrics if hasattr(m, "outcome")))
    size = network_size(tester.cfg.to_dict())
    result["figures"] |= count(tester.cfg.model, (size, size)) | dict(fps=1 / statistics.median(stopwatch.seconds))
    gpu = torch.cuda.is_available()
    device = torch.cuda.get_device_name() if gpu else f"a CPU with {torch.get_num_threads()} thread(s)"
    curves = read_curves(run.path, result["protocol"])
    write_json(
        run.result_file,
        dict(format_version=FORMAT_VERSION, **result, **trained, size=size, device=device, curves=curves),
    )


def _end_with_parent() -> None:
    """The parent holds the other end of stdin. Without it, this run would keep its folder locked."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    if "--attached" in sys.argv:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.exit(guarded(lambda: run_job(sys.argv[1])))
