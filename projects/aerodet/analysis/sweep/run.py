"""A sweep from start to report."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from aerodet.analysis.sweep.columns import Results, figures_of, values_of
from aerodet.analysis.sweep.conditions import planned_training, scored_weights, starting_weights
from aerodet.analysis.sweep.launch import on_slurm, on_this_machine
from aerodet.analysis.sweep.plan import Row, Study, plan
from aerodet.analysis.sweep.report import REPORT_FILES, write_report
from aerodet.analysis.sweep.store import RunFolder
from aerodet.console import complain
from aerodet.datasets.records import Split, summarise
from aerodet.datasets.source import data_roots
from aerodet.errors import AerodetError
from aerodet.evaluation.outcome import Outcome
from aerodet.evaluation.results import read_results_as
from aerodet.evaluation.tables import Detections
from aerodet.files import output_folder
from aerodet.outputs import Job, claim_folder, without_outputs
from aerodet.spec.config import write_config
from aerodet.spec.sections import classes_of
from aerodet.trees import merge

_ACTIONS = dict(
    new="will train",
    finished="finished earlier",
    unfinished="will resume",
    unscored="trained earlier: will score its weights",
    lost="trained earlier, but its checkpoints are gone, so it cannot be scored on this split",
    changed="its config, code or data changed: will train again, and keep the earlier run in replaced/",
)
_TO_RUN = ("new", "unfinished", "unscored")


def _read_files(study: Study, row: Row) -> tuple[Split, list[list[Detections]]]:
    """The study's split, and the detections in each of a row's result files."""
    source, root = study.test_source()
    classes = classes_of(study.complete["test_dataloader"]["dataset"])
    truth, as_labelled, runs = source.read(root, classes, for_test=True), source.read_all_classes(root), []
    for path in row.results:
        detections, problems = read_results_as(path, as_labelled, truth.classes, source.rename)
        for line in summarise(problems):
            print(f"{row.name}: note: {line}")
        runs.append(detections)
    return truth, runs


def _score_files(study: Study, row: Row, truth: Split, detections: list[Detections], names: set[str]) -> dict:
    """`names` are the images that the trained rows were scored on, which leave out any that they trained on."""
    places = [place for place, record in enumerate(truth.records) if record.name in names]
    places = places or list(range(len(truth.records)))
    records, kept = [truth.records[place] for place in places], [detections[place] for place in places]
    result = figures_of(Outcome([study.protocol], records, kept, truth.classes))
    result["figures"] |= row.given
    return result


def _announce(study: Study) -> None:
    """Say what the report will rest on."""
    print(f"{study.title}\nProtocol {study.protocol}. Differences are from {study.baseline.name}.")
    rows = defaultdict(list)
    for row in study.rows:
        if row.cfg:
            about = (
                f"Data set: {row.split.data}. Split: {row.split.name}. Training: {planned_training(row.cfg)}.\n"
                f"Starting weights: {starting_weights(row.cfg)}. "
                f"Weights scored: {scored_weights(row, row.split.weights)}."
            )
            rows[about].append(row.name)
    for text, names in rows.items():
        print(text if len(rows) == 1 else f"{', '.join(names)}: {text}")


def _prepare(run: RunFolder, row: Row, seed: int) -> None:
    run.prepare(row.digest)
    if row.cfg is not None and run.progress() in _TO_RUN:
        cfg = copy.deepcopy(row.cfg)
        merge(cfg, {"randomness.seed": seed})
        write_config(cfg, run.config)
        if not any(run.path.glob("*.pth")):  # it starts afresh, whichever release began it
            (run.path / run.config.name).unlink(missing_ok=True)


def _run_all(runs: Sequence[RunFolder], folder: Path, jobs: int | None, slurm: dict[str, Any] | None) -> list[str]:
    """Train and score what is left of `runs`, and return a line for each failure."""
    lost = [run for run in runs if run.progress() == "lost"]
    failures = [f"{run}: {_ACTIONS['lost']}. Remove its folder to train it again." for run in lost]
    for failure in failures:
        complain(failure)
    left = [run for run in runs if run.progress() in _TO_RUN]
    for run in on_this_machine(left, jobs) if slurm is None else on_slurm(left, folder / ".slurm", slurm):
        if run.progress() == "finished":
            print(f"{run}: finished, AP50 {run.result()['figures'].get('AP50', float('nan')):.4f}", flush=True)
        else:
            failures.append(f"{run}: {run.failure()}")
            complain(failures[-1])
    return failures


def _claim_reports(folder: Path, job: Job) -> AbstractContextManager[None]:
    report = folder / "report.json"
    # Release 0.2.0 kept no record of its files, but its report shows whose folder this is.
    old = report.is_file() and bool(without_outputs([report])) and b'"format_version": 1' in report.read_bytes()
    return claim_folder(folder, job, REPORT_FILES, resume=old, unrecorded=REPORT_FILES if old else ())


def sweep(
    study: str | Path,
    out: str | Path | None = None,
    seeds: int = 1,
    rows: Sequence[str] = (),
    results: dict[str, list[str]] | None = None,
    jobs: int | None = None,
    slurm: dict[str, Any] | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    split: str | None = None,
    baseline: str | None = None,
    captions: dict[str, str] | None = None,
    **options: Any,
) -> list[str]:
    """Train and score every row of a study, write its report, and return a line for each failure.

    Args:
        study: A study's file or shipped name.
        out: The sweep's folder; by default one in `work_dirs`.
        seeds: The number of runs of each row. Seeds count up from the config's.
        rows: Run and report only these.
        results: More rows, each with another detector's result files, one for each seed.
        jobs, slurm: How many runs go on at once here; or submitit's parameters, to submit them instead.
        dry_run: Only say what would run.
        overwrite: Replace another study's report in `out`.
        split: The split to report, instead of the config's test split.
        baseline: The row that the others are compared with, instead of the study's.
        captions: What tables and curves call some rows, instead of their labels.
        options: Settings, such as `epochs=50`, or any other config keys with dots.
    """
    planned = plan(study, options, seeds, rows, results, split, baseline, captions)
    default = Path("work_dirs", Path(str(study)).stem)
    for root in data_roots(planned.test_source()[1]):
        folder = output_folder(Path(out) if out else None, default, root, "--out")
    runs = {
        RunFolder.of(folder, row.name, seed, row.split.requested): (row, seed)
        for seed in planned.seeds
        for row in planned.rows
        if row.cfg
    }
    _announce(planned)
    for run, (row, _) in runs.items():
        print(f"  {run}: {_ACTIONS[run.state(row.digest)]}", flush=True)
    files, failures = [], []
    for row in (row for row in planned.rows if row.cfg is None):
        try:
            files.append((row, *_read_files(planned, row)))
            print(f"  {row.name}: will be scored from its result files")
        except AerodetError as error:
            failures.append(f"{row.name}: {error}")
            complain(failures[-1])
    if dry_run:
        return failures
    job = Job("sweep", dict(study=Path(str(study)).stem), overwrite)
    with _claim_reports(folder, job):  # only to refuse a clash before the work
        folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".sweep.lock").acquire(timeout=0)
    except Timeout:
        raise AerodetError(f"{folder}: another sweep is running here. Choose another --out.") from None
    with lock:
        for run, (row, seed) in runs.items():
            _prepare(run, row, seed)
        failures += _run_all(list(runs), folder, jobs, slurm)
        found: Results = {row.name: [] for row in planned.rows}
        for run, (row, seed) in runs.items():
            if run.result_file.exists():
                found[row.name].append(dict(run.result(), seed=seed))
        names = set().union(*values_of(chain(*found.values()), "resampled", "images"))
        for row, truth, each_seed in files:
            found[row.name] = [_score_files(planned, row, truth, detections, names) for detections in each_seed]
        with _claim_reports(folder, job):
            print(f"\n{write_report(folder, planned, found, failures)}\nThe report and curves are in {folder}")
    return failures
