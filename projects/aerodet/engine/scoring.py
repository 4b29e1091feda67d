"""Scoring a model: the one way, for a checkpoint or an export, with or without a config.

Only where a config tests by parts of its own does MMEngine's loop make the detections, in `config_test`.
"""

import statistics
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from aerodet.datasets.records import Split
from aerodet.errors import AerodetError
from aerodet.evaluation.outcome import Outcome
from aerodet.evaluation.report import write_json
from aerodet.evaluation.results import submission_files, write_submission
from aerodet.evaluation.tables import Detections
from aerodet.files import output_folder
from aerodet.inference.evaluate import run_split
from aerodet.inference.loading import is_exported
from aerodet.inference.plan import Plan
from aerodet.inference.predictor import Predictor
from aerodet.inference.scale import is_ordinary
from aerodet.inference.trained_model import TrainedModel
from aerodet.outputs import Job, claim_files, claim_folder
from aerodet.spec.scoring import ScoringSpec
from aerodet.spec.trained import roots_of


@dataclass
class Scored:
    """What a test found.

    Args:
        truth, detections: The images, and the model's boxes in each.
        seconds: The median time from a loaded frame to its boxes.
        metrics: The scores of the protocols, and of the config's other metrics.
        outcome: The protocols' scores in full. Only the main process has them.
    """

    truth: Split
    detections: list[Detections]
    seconds: float
    metrics: dict[str, float]
    outcome: Outcome | None = None


def _detect(model: TrainedModel, spec: ScoringSpec, rank: int, ranks: int) -> Scored:
    """Each process takes its share of the images, and all end up with every image's detections."""
    info, (truth,) = model.info, spec.data.splits["test_dataloader"]
    size = info.size if spec.fixed_scale else None
    predictor = Predictor(model.load(), info.for_scoring, size, scale_tiles=False, mirror=spec.mirror)
    detections, plans, seconds = run_split(predictor, replace(truth, records=truth.records[rank::ranks]))
    if ranks > 1:
        from mmengine.dist import all_gather_object

        shares = all_gather_object(detections)
        plans = [plan for share in all_gather_object(plans) for plan in share]
        detections = [shares[place % ranks][place // ranks] for place in range(len(truth.records))]
    if rank == 0:
        _report_choices(plans)
    return Scored(truth, detections, statistics.median(seconds or [np.nan]), {})


def _report_choices(plans: list[Plan]) -> None:
    chosen = Counter(plan for plan in plans if plan.automatic)
    if chosen:
        print("Large images were scaled to suit the model (--size or --tile overrules):")
    for plan, images in chosen.most_common():
        print(f"  {images:,} of {len(plans):,}: {plan.describe()}")


def _report_shrinking(model: TrainedModel, spec: ScoringSpec, truth: Split) -> None:
    """MMEngine's loop runs the config's pipeline as it stands, so no scale can be chosen for it."""
    ordinary = all(is_ordinary(model.info, record.width, record.height) for record in truth.records)
    longest = max((record.long_side for record in truth.records), default=0)
    if not spec.fixed_scale and not model.info.tile and not ordinary:
        print(
            f"Images of up to {longest:,} px were scaled by the config's own pipeline, since it has "
            f"{spec.own_parts[0]}. If their objects are small, give --size or --tile."
        )


def report_folder(model: TrainedModel, work_dir: str | Path | None) -> Path:
    """Return a new folder for a test's scores, below `work_dir` or the default."""
    chosen = work_dir or model.cfg.get("work_dir")
    default = Path("work_dirs", "test", model.named.name if model.named else model.path.stem)
    folder = Path(chosen) if chosen else default
    for root in roots_of(model.cfg, "test_dataloader"):
        output_folder(Path(chosen) if chosen else None, default, root, "--work-dir")
    stamp = time.strftime("%Y%m%d_%H%M%S")
    names = (stamp if number == 1 else f"{stamp}_{number}" for number in count(1))
    return next(folder / name for name in names if not (folder / name).exists())


@dataclass
class Extras:
    """What a test saves or shows besides its scores. `aerodet test --help` explains each."""

    submission: Path | None = None
    dump: Path | None = None
    show_dir: Path | None = None
    show: bool = False
    wait_time: float = 2

    def claim(self, stack: ExitStack, job: Job, truth: Split | None) -> None:
        """Hold their places for as long as `stack` is open, or refuse a clash."""
        records = truth.records if truth else []
        if self.dump and self.dump.suffix not in (".pkl", ".pickle"):
            raise AerodetError(f"{self.dump}: --out must end in .pkl")
        zipped = self.submission if self.submission and self.submission.suffix.lower() == ".zip" else None
        stack.enter_context(claim_files([path for path in (self.dump, zipped) if path], job))
        if self.submission and not zipped:
            files = submission_files(self.submission.absolute(), records, truth.classes if truth else ())
            stack.enter_context(claim_folder(self.submission, job, files))
        if self.show_dir:
            stack.enter_context(claim_folder(self.show_dir, job, [f"{record.name}.jpg" for record in records]))

    def save(self, scored: Scored) -> None:
        """Write or show them."""
        if self.submission:
            write_submission(self.submission, scored.truth.records, scored.detections, scored.truth.classes)
            print(f"Submission saved to {self.submission}")
        if self.dump or self.show_dir or self.show:
            from aerodet.evaluation import data_samples  # MMDetection's forms, which need PyTorch

            if self.dump:
                data_samples.dump(self.dump, scored.truth, scored.detections)
            if self.show_dir or self.show:
                wait_time = self.wait_time if self.show else None
                data_samples.draw(scored.truth, scored.detections, self.show_dir, wait_time)


def score(model: TrainedModel, spec: ScoringSpec, folder: Path, rank: int = 0, ranks: int = 1) -> Scored:
    """Run `model` on the images of `spec`, and return its detections and scores.

    Args:
        folder: Where the main process saves the scores, which it also prints.
        rank, ranks: This process's number, and how many share the images.
    """
    if spec.own_parts and is_exported(model.path):
        raise AerodetError(f"{model.path}: an export cannot be tested with the config's {spec.own_parts[0]}")
    if spec.own_parts:
        from aerodet.engine.config_test import run_config_test

        scored = Scored(*run_config_test(model, spec, folder))
        if rank == 0:
            _report_shrinking(model, spec, scored.truth)
    else:
        scored = _detect(model, spec, rank, ranks)
    if rank == 0:
        truth, others = scored.truth, scored.metrics
        protocols = spec.protocols if truth.labelled else ()
        scored.outcome = Outcome(protocols, truth.records, scored.detections, truth.classes, spec.breakdown_conf)
        scored.metrics = scored.outcome.metrics | others
        report = [scored.outcome.report(folder), "\n".join(f"{key}: {value}" for key, value in others.items())]
        if scored.metrics:
            write_json(folder / "scores.json", scored.metrics)
            print("", "\n\n".join(filter(None, report)), f"\nScores and plots are in {folder}", sep="\n")
    return scored
