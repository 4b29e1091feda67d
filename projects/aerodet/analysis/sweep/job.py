"""One row at one seed, in a process of its own: train or resume, test, and record the result."""

import json
import math
import os
import statistics
import sys
import threading
from collections import defaultdict
from pathlib import Path

import aerodet
from aerodet.accel.devices import device_name, pick_device
from aerodet.analysis.cost import count
from aerodet.analysis.sweep.columns import figures_of
from aerodet.analysis.sweep.split import reported_split
from aerodet.analysis.sweep.store import FORMAT_VERSION, RunFolder
from aerodet.console import guarded
from aerodet.engine.jobs import evaluate, train
from aerodet.engine.optim import with_precision
from aerodet.engine.training_state import position_of
from aerodet.evaluation.report import write_json
from aerodet.spec.config import read_config
from aerodet.spec.model import network_size
from aerodet.spec.resume import BEST, latest_checkpoint

_TRAINING_KEYS = ("epochs", "steps", "training_seconds", "training_device", "trained_by")


def read_curves(folder: Path, protocol: str) -> dict[str, list[tuple[int, float]]]:
    """Return a run's loss, AP50 and AP by epoch, from MMEngine's logs. An epoch that was repeated counts once."""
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


def _train(run: RunFolder) -> dict:
    # The data may have moved since the run began.
    resuming = latest_checkpoint(run.path) is not None
    root = read_config(run.config).values["applied_settings"].get("data_root") if resuming else None
    runner = train(run.config, run.path, resume=True, **(dict(data_root=root) if root else {}))
    return dict(
        epochs=runner.iter / len(runner.train_dataloader),
        steps=runner.iter,
        training_seconds=position_of(runner, runner.iter).seconds,
        training_device=with_precision(device_name(pick_device(runner.cfg.get("device"))), runner.optim_wrapper),
        trained_by=aerodet.__version__,
    )


def _as_trained(earlier: dict) -> dict:
    """What an earlier result says about the run's training. Release 0.2.0 stored less of it."""
    known = dict(training_device=earlier["device"], trained_by="0.2.0 or earlier") | earlier
    return {key: known[key] for key in _TRAINING_KEYS if key in known}


def _weights(run: RunFolder, cfg: dict) -> Path:
    """The checkpoint that may be reported, or else the one that is left."""
    best, last = run.path / BEST, latest_checkpoint(run.path)
    wants_best = reported_split(cfg, run.split).weights == BEST
    return best if last is None or (wants_best and best.exists()) else last


def run_job(run: RunFolder) -> None:
    """Train `run` unless that is done, score it on its split, and write its result."""
    earlier = run.any_result()
    trained = _as_trained(earlier) if earlier else _train(run)
    cfg = read_config(run.config).values
    weights, size = _weights(run, cfg), network_size(cfg)
    scored = evaluate(run.config, weights, run.path / "test", split=run.split, device=cfg.get("device"))
    assert scored.outcome
    result = figures_of(scored.outcome)
    result["figures"] |= (count(cfg["model"], (size, size)) if size else {}) | dict(fps=1 / scored.seconds)
    result |= dict(weights=weights.name, size=size, device=device_name(pick_device(cfg.get("device"))))
    result["curves"] = earlier["curves"] if earlier else read_curves(run.path, result["protocol"])
    if run.result_file.exists():
        write_json(run.path / "result_0.2.0.json", run.result())
    versions = dict(format_version=FORMAT_VERSION, aerodet_version=aerodet.__version__)
    write_json(run.result_file, versions | trained | result)


def _end_with_parent() -> None:
    """The parent holds the other end of stdin. Without it, this run would keep its folder locked."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    if "--attached" in sys.argv:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.exit(guarded(lambda: run_job(RunFolder(Path(sys.argv[1]), sys.argv[2] or None))))
