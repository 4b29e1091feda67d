"""`aerodet test` for an exported model, or for a checkpoint without naming its config."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aerodet.allocator import reuse_freed_memory
from aerodet.errors import AerodetError
from aerodet.evaluation.outcome import Outcome
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.results import write_submission
from aerodet.files import output_folder
from aerodet.inference.evaluate import detect_split, read_test_split
from aerodet.inference.loading import load_runtime
from aerodet.inference.predictor import Predictor
from aerodet.spec.model import ModelSpec

_OWN_OPTIONS = ("data_root", "data_format", "image_size", "tile")


def _with_config(info: ModelSpec, config: str, options: dict[str, Any]) -> tuple[ModelSpec, str]:
    """The config chooses the data and the scoring. The model's size and tiles stand unless it sets them."""
    from aerodet.config import apply_settings, read_config

    cfg = read_config(config, options)
    cfg.update(
        {key: value for key, value in dict(image_size=info.size, tile=info.tile).items() if cfg.get(key) is None}
    )
    chosen = ModelSpec.of_config(apply_settings(cfg).to_dict(), info.classes, info.dealt_from)
    return chosen, cfg.test_dataloader.dataset.data_root


def score_model(
    model: str,
    config: str | None = None,
    work_dir: str | None = None,
    split: str | None = None,
    protocols: Sequence[str] | None = None,
    submission: str | None = None,
    half: bool = False,
    **options: Any,
) -> dict[str, float]:
    limits = [get_protocol(name).limit for name in protocols or ()]
    reuse_freed_memory()
    runtime = load_runtime(model, half=half)
    info, root = runtime.info, options.get("data_root")
    if config:
        info, root = _with_config(info, config, options)
    elif unknown := [key for key in options if key not in _OWN_OPTIONS]:
        raise AerodetError(f"the option {unknown[0]} needs a config: name one before the model")
    else:
        info = replace(info, size=options.get("image_size", info.size), tile=options.get("tile", info.tile))
    if not root:
        raise AerodetError("name the data to score on with --data")
    default = Path("work_dirs", "test", Path(model).stem)
    folder = output_folder(Path(work_dir) if work_dir else None, default, root, "--work-dir") / time.strftime(
        "%Y%m%d_%H%M%S"
    )
    truth, fitting = read_test_split(info, Path(root), split, options.get("data_format"))
    print("\n".join(truth.summary()), flush=True)
    if not truth.labelled and not submission:
        raise AerodetError(f"{truth.source}: has no labels to score; --submission saves the detections")
    limit = max([info.max_per_img, *(limits or (get_protocol(name).limit for name in fitting))])
    detections = detect_split(
        Predictor(runtime, info.for_scoring._replace(limit=limit), info.size, info.tile), truth
    )
    if submission:
        write_submission(Path(submission), truth.records, detections, truth.classes)
        print(f"Submission saved to {submission}")
    outcome = Outcome((protocols or fitting) if truth.labelled else (), truth.records, detections, truth.classes)
    if outcome.scores:
        print(f"\n{outcome.report(folder)}\n\nScores and plots are in {folder}")
    return outcome.metrics
