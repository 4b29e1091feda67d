"""Detections by MMEngine's test loop, for a config that tests by parts of its own."""

import copy
import statistics
import time
from pathlib import Path
from typing import Any

from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook

from aerodet.datasets.records import Split
from aerodet.engine.runner import build_runner, starting
from aerodet.errors import AerodetError
from aerodet.evaluation.metric import ProtocolMetric
from aerodet.evaluation.tables import Detections
from aerodet.inference.trained_model import TrainedModel
from aerodet.spec.scoring import ScoringSpec
from aerodet.spec.sections import datasets_of
from aerodet.weights.rebuild import without_starting_weights
from aerodet.weights.registered import require_registered

_TEST_KEYS = ("test_dataloader", "test_cfg", "default_scope", "data_preprocessor", "deform_backend")
_NAMED_CONFIG_KEYS = ("visualizer", "env_cfg", "randomness", "runner_type", "log_level", "custom_imports")


class _Stopwatch(Hook):
    def __init__(self) -> None:
        self.seconds: list[float] = []

    def before_test_iter(self, *args: Any, **kwargs: Any) -> None:
        self.start = time.perf_counter()

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.seconds.append((time.perf_counter() - self.start) / len(outputs))


def _runner_config(model: TrainedModel, spec: ScoringSpec) -> dict:
    keys = (*_TEST_KEYS, *_NAMED_CONFIG_KEYS) if model.named else _TEST_KEYS
    cfg = copy.deepcopy({key: model.cfg[key] for key in keys if key in model.cfg})
    cfg["model"] = without_starting_weights(model.cfg["model"])
    if spec.mirror:
        if not model.cfg.get("tta_model") or not model.cfg.get("tta_pipeline") or model.info.tile:
            raise AerodetError(f"--tta with {spec.own_parts[0]} needs tta_model and tta_pipeline, and no tiles")
        cfg["model"] = dict(model.cfg["tta_model"], module=cfg["model"])
        for dataset in datasets_of(cfg, "test_dataloader"):
            dataset["pipeline"] = model.cfg["tta_pipeline"]
    if spec.half:
        cfg["test_cfg"]["fp16"] = True
    # It scores by no protocol, and so only collects. A checkpoint's weights are the averaged ones already.
    cfg["test_evaluator"] = [dict(type="mmyolo.ProtocolMetric", protocols=()), *spec.metrics]
    cfg.update(
        custom_hooks=spec.hooks,
        default_hooks=dict(checkpoint=None, progress=dict(type="mmyolo.ProgressHook", test_report=False)),
    )
    require_registered(cfg, model.path, trusted=model.cfg if model.named else None)
    return cfg


def run_config_test(
    model: TrainedModel, spec: ScoringSpec, folder: Path
) -> tuple[Split, list[Detections], float, dict[str, float]]:
    """Return the images, their detections, the median seconds an image, and the scores of the config's metrics."""
    cfg = _runner_config(model, spec)
    invocation = {key: model.cfg[key] for key in ("device", "launcher") if key in model.cfg}
    cfg.update(invocation, work_dir=str(folder / "log"), load_from=str(model.path), applied_settings={})
    with starting(model.path):
        runner = build_runner(cfg, model.path.stem, spec.data)
        runner.register_hook(stopwatch := _Stopwatch(), "HIGHEST")
        collector: ProtocolMetric = runner.test_evaluator.metrics[0]
    metrics = runner.test()
    found = [collector.outcome.inputs if collector.outcome else None]
    broadcast_object_list(found)
    assert found[0]
    records, detections, classes = found[0]
    labelled = runner.test_dataloader.dataset.metainfo.get("labelled", True)
    truth = Split(records[0].path.parent, tuple(classes), list(records), labelled=labelled)
    return truth, list(detections), statistics.median(stopwatch.seconds), metrics
