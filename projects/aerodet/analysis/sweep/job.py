"""One row at one seed, in a process of its own: train or resume, test, and record the result."""

import json
import math
import os
import statistics
import sys
import threading
from collections import defaultdict
from pathlib import Path

import torch

from aerodet.accel.devices import pick_device
from aerodet.analysis.cost import count
from aerodet.analysis.sweep.columns import figures_of
from aerodet.analysis.sweep.store import FORMAT_VERSION, RunFolder
from aerodet.console import guarded
from aerodet.engine.jobs import evaluate, train
from aerodet.engine.training_state import position_of
from aerodet.evaluation.report import write_json
from aerodet.spec.config import read_config
from aerodet.spec.model import network_size
from aerodet.spec.resume import BEST, latest_checkpoint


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
    # The data may have moved since the run began.
    root = (
        read_config(run.config).values["applied_settings"].get("data_root")
        if latest_checkpoint(run.path)
        else None
    )
    runner = train(run.config, run.path, resume=True, **(dict(data_root=root) if root else {}))
    cfg, position = runner.cfg.to_dict(), position_of(runner, runner.iter)
    trained = dict(epochs=runner.iter / len(runner.train_dataloader), training_seconds=position.seconds)
    del runner
    weights = run.path / BEST if (run.path / BEST).exists() else latest_checkpoint(run.path)
    scored = evaluate(run.config, weights or run.path / BEST, run.path / "test", device=cfg.get("device"))
    assert scored.outcome
    result, size = figures_of(scored.outcome), network_size(cfg)
    result["figures"] |= (count(cfg["model"], (size, size)) if size else {}) | dict(fps=1 / scored.seconds)
    gpu = pick_device(cfg.get("device")).type == "cuda"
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
