"""A sweep from start to report."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from aerodet.analysis.sweep.columns import figures_of
from aerodet.analysis.sweep.launch import on_slurm, on_this_machine
from aerodet.analysis.sweep.plan import Row, Study, plan
from aerodet.analysis.sweep.report import REPORT_FILES, write_report
from aerodet.analysis.sweep.store import RunFolder
from aerodet.console import complain
from aerodet.datasets.records import summarise
from aerodet.datasets.source import data_roots
from aerodet.errors import AerodetError
from aerodet.evaluation.outcome import Outcome
from aerodet.evaluation.results import read_results_as
from aerodet.files import output_folder
from aerodet.outputs import Job, claim_folder, without_outputs
from aerodet.spec.config import write_config
from aerodet.spec.sections import classes_of
from aerodet.trees import merge

_ACTIONS = dict(
    new="will train",
    finished="finished earlier",
    unfinished="will resume",
    changed="its config, code or data changed: will train again, and keep the earlier run in replaced/",
)


def _score_files(study: Study, row: Row) -> list[dict]:
    source, root = study.test_source()
    classes = classes_of(study.complete["test_dataloader"]["dataset"])
    truth, as_labelled, results = source.read(root, classes, for_test=True), source.read_all_classes(root), []
    for path in row.results:
        detections, problems = read_results_as(path, as_labelled, truth.classes, source.rename)
        for line in summarise(problems):
            print(f"{row.name}: note: {line}")
        results.append(figures_of(Outcome([study.protocol], truth.records, detections, truth.classes)))
        results[-1]["figures"] |= row.given
    return results


def _prepare(run: RunFolder, row: Row, seed: int) -> None:
    run.prepare(row.digest)
    if row.cfg is not None and not run.result_file.exists():
        cfg = copy.deepcopy(row.cfg)
        merge(cfg, {"randomness.seed": seed})
        write_config(cfg, run.config)
        if not any(run.path.glob("*.pth")):  # it starts afresh, whichever release began it
            (run.path / run.config.name).unlink(missing_ok=True)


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
    **options: Any,
) -> list[str]:
    """`aerodet sweep`. `options` are settings, or config keys with dots. Returns a line for each failure."""
    planned = plan(study, options, seeds, rows, results)
    default = Path("work_dirs", Path(str(study)).stem)
    for root in data_roots(planned.test_source()[1]):
        folder = output_folder(Path(out) if out else None, default, root, "--out")
    runs = {RunFolder.of(folder, r.name, seed): (r, seed) for seed in planned.seeds for r in planned.rows if r.cfg}
    print(planned.title)
    for run, (row, _) in runs.items():
        print(f"  {run}: {_ACTIONS[run.state(row.digest)]}", flush=True)
    found: dict[str, list[dict]] = {row.name: [] for row in planned.rows}
    failures = []
    for row in (row for row in planned.rows if row.cfg is None):
        try:
            found[row.name] = _score_files(planned, row)
            print(f"  {row.name}: scored from its result files")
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
        left = [run for run in runs if not run.result_file.exists()]
        for run in on_this_machine(left, jobs) if slurm is None else on_slurm(left, folder / ".slurm", slurm):
            if run.result_file.exists():
                print(f"{run}: finished, AP50 {run.result()['figures'].get('AP50', float('nan')):.4f}", flush=True)
            else:
                failures.append(f"{run}: {run.failure()}")
                complain(failures[-1])
        for run, (row, seed) in runs.items():
            if run.result_file.exists():
                found[row.name].append(dict(run.result(), seed=seed))
        with _claim_reports(folder, job):
            print(f"\n{write_report(folder, planned, found, failures)}\nThe report and curves are in {folder}")
    return failures
