"""From a study file to the runs that it asks for, each with a digest of all that decides its result."""

import copy
import hashlib
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aerodet.analysis.sweep.columns import COLUMNS
from aerodet.analysis.sweep.split import ReportedSplit, reported_split, tested_datasets
from aerodet.analysis.sweep.ticks import found_ticks, stated_ticks
from aerodet.datasets.layout import reading_once
from aerodet.datasets.records import Split
from aerodet.datasets.source import Source
from aerodet.errors import AerodetError
from aerodet.spec.config import ROW_NAME, Draft, find_config, read_config
from aerodet.spec.sections import aerial_datasets
from aerodet.spec.settings import comes_in_scales
from aerodet.spec.training import new_run_config
from aerodet.trees import listed, lookup, type_of, walk

MAX_RUNS = 10_000
_NO_EFFECT = ("data_root", "work_dir", "num_workers", "persistent_workers", "pin_memory", "cache_gb", "visualizer")
_BOOKKEEPING = ("applied_settings", "custom_imports", "coco_weights", "log_level", "pixel_range", "bands")
_SHIPPED_HEADS = ("", "YOLOv8HeadModule", "SharedHeadModule", "DyHeadModule")


@dataclass
class Row:
    name: str
    label: str
    paper: dict[str, float]
    split: ReportedSplit
    cfg: dict | None = None  # complete
    digest: str = ""
    results: list[Path] = field(default_factory=list)  # another detector's, one for each seed
    given: dict[str, float] = field(default_factory=dict)  # and the costs that its owner states


@dataclass
class Study:
    title: str
    rows: list[Row]
    seeds: list[int]
    complete: dict  # the study's own config, which names the data and the protocol
    split: str | None  # to report instead of the config's
    baseline: Row
    ticks: dict[str, list[str]]  # the rows that have each part

    def test_source(self) -> tuple[Source, Any]:
        """Return the split that the study is scored on, and its `data_root`."""
        dataset = tested_datasets(self.complete, self.split)[0]
        return Source.of(dataset), dataset["data_root"]

    @property
    def protocol(self) -> str:
        return next(
            listed(node["protocols"])[0] for node in walk(self.complete["test_evaluator"]) if "protocols" in node
        )


def _complete(draft: Draft, options: dict[str, Any]) -> dict:
    """A study's scale passes by the rivals that come in one size."""
    if not comes_in_scales(draft.merged):
        options = options | dict(model_scale=None)
    cfg = new_run_config(draft, options).cfg
    cfg.pop("report", None)  # which is no part of a run
    return cfg


def _describe(split: Split) -> str:
    digest = hashlib.sha256(repr(split.classes).encode())
    for record in split.records:
        digest.update(f"{record.name} {record.path.stat().st_size}".encode())
        for column in (record.boxes, record.labels, record.kinds):
            digest.update(column.tobytes())
    return digest.hexdigest()


def _own_files(cfg: dict) -> list[Path]:
    """The starting weights, and the user's modules that define a part which this config uses."""
    used = {str(node.get("type")).rpartition(".")[2] for node in walk(cfg)}
    imported = tuple(name for name in listed(cfg.get("custom_imports", {}).get("imports")) if name != "aerodet")
    modules = [m for name, m in sys.modules.items() if any(f"{name}.".startswith(f"{own}.") for own in imported)]
    files = [getattr(module, "__file__", None) for module in modules if used & vars(module).keys()]
    files += [cfg.get("weights"), cfg.get("load_from")]
    return [Path(file) for file in files if file and Path(file).is_file()]


def _digest(cfg: dict, described: dict[str, str]) -> str:
    """`described` remembers each split's digest from row to row."""
    own_files = _own_files(cfg)
    parts = [hashlib.sha256(path.read_bytes()).hexdigest() for path in own_files]
    for dataset in aerial_datasets(cfg):
        source, root = Source.of(dataset), dataset["data_root"]
        if (key := repr((source, root))) not in described:
            described[key] = _describe(source.read(root, None, for_test=True))
        parts.append(described[key])
    own_head = own_files and type_of(lookup(cfg, "model.bbox_head.head_module")) not in _SHIPPED_HEADS
    if cfg.get("param_scheduler") or own_head:  # results that release 0.2.0 stored for these never ran them
        parts.append("run in full")
    values = {key: copy.deepcopy(value) for key, value in cfg.items() if key not in _BOOKKEEPING}
    for node in walk(values):
        for key in _NO_EFFECT:
            if key != "data_root" or node.get("type") == "AerialDataset":
                node.pop(key, None)
    return hashlib.sha256(json.dumps([values, parts], sort_keys=True, default=str).encode()).hexdigest()[:16]


def _figures(values: Any, where: str) -> dict[str, float]:
    if not isinstance(values, dict) or not all(
        k in COLUMNS and type(v) in (int, float) for k, v in values.items()
    ):
        raise AerodetError(f"{where} must hold numbers under the names {', '.join(COLUMNS)}")
    return dict(values)


def _listed_rows(study: dict, path: Path, only: Sequence[str], results: dict[str, list[str]]) -> dict[str, dict]:
    rows = study.get("rows")
    if not isinstance(rows, dict) or not rows or not all(isinstance(row, dict) for row in rows.values()):
        raise AerodetError(f"{path}: is no study: it needs `rows`, a dict from each row's name to its overrides")
    if unknown := [name for name in only if name not in rows]:
        raise AerodetError(f"{path}: has no row {unknown[0]!r}, only {', '.join(rows)}")
    for row in rows.values():
        if "results" in row:
            row["results"] = [path.parent / name for name in listed(row["results"])]
    rows = {name: row for name, row in rows.items() if not only or name in only}
    names = [*rows, *results]
    for name in names:
        if not re.fullmatch(ROW_NAME, str(name)) or [str(n).lower() for n in names].count(str(name).lower()) > 1:
            raise AerodetError(f"{path}: the row name {name!r} must be unique, in letters, digits and . _ + -")
    return rows | {name: dict(results=list(map(Path, files))) for name, files in results.items()}


def _layout(study: dict, path: Path, rows: list[Row], baseline: str | None) -> tuple[Row, dict[str, list[str]]]:
    """The baseline and the tick columns of the `rows` that are run. `baseline` wins over the study's."""
    report, by_name = study.get("report", {}), {row.name: row for row in rows}
    if not isinstance(report, dict) or not report.keys() <= {"baseline", "ticks", "headings"}:
        raise AerodetError(f"{path}: `report` must be a dict with no other keys than baseline, ticks and headings")
    for name, known in ((baseline, list(by_name)), (report.get("baseline"), list(study["rows"]))):
        if name is not None and name not in known:
            raise AerodetError(f"{path}: the baseline {name!r} is not among the rows {', '.join(known)}")
    first = by_name.get(baseline or report.get("baseline", ""), rows[0])
    if "ticks" in report:
        ticks = stated_ticks(report["ticks"], list(study["rows"] | by_name), f"{path}: report.ticks")
    else:
        ticks = found_ticks({row.name: row.cfg["model"] for row in rows if row.cfg}, first.name)
    headings = report.get("headings", {})
    if not isinstance(headings, dict):
        raise AerodetError(f"{path}: report.headings must be a dict from a part's type to its column's heading")
    return first, {str(headings.get(part, part)): names for part, names in ticks.items()}


@reading_once()
def plan(
    name: str | Path,
    options: dict[str, Any],
    seeds: int = 1,
    only: Sequence[str] = (),
    results: dict[str, list[str]] | None = None,
    split: str | None = None,
    baseline: str | None = None,
    captions: dict[str, str] | None = None,
) -> Study:
    """Return the study of that name or path, with a complete config for each row that it trains.

    The arguments are those of `sweep`; `only` is its `rows`. `options` go to every row, over its own values.
    """
    path = find_config(name)
    draft = read_config(path)
    study = draft.values | {key: options[key] for key in ("title", "note") if key in options}
    options = {key: value for key, value in options.items() if key not in ("title", "note")}
    listed_rows = _listed_rows(study, path, only, results or {})
    if "applied_settings" not in study:
        raise AerodetError(f"{path}: a study must be built on one of aerodet's configs")
    if not 0 < seeds * len(listed_rows) <= MAX_RUNS:
        raise AerodetError(f"a sweep has from 1 to {MAX_RUNS:,} runs, not {seeds * len(listed_rows):,}")
    rows, base = [], _complete(Draft(draft.name, study), options)
    scale = options.get("model_scale") or study.get("model_scale")
    described: dict[str, str] = {}
    captions = captions or {}
    if unknown := [key for key in captions if key not in listed_rows]:
        raise AerodetError(f"{path}: --captions names {unknown[0]!r}, but the rows are {', '.join(listed_rows)}")
    for key, values in listed_rows.items():
        cfg = None if "results" in values else _complete(read_config(f"{path}:{key}"), options)
        paper = _figures(values.get("paper", {}), f"{path}: {key}.paper")
        row = Row(key, str(values.get("label", key)), paper, reported_split(cfg or base, split), cfg)
        if cfg is None:
            row.results, row.given = values["results"], _figures(values.get("cost", {}), f"{path}: {key}.cost")
        else:
            row.digest = _digest(cfg, described)
            if scale and not comes_in_scales(cfg):
                row.label += " (not scaled)"
        row.label = captions.get(key, row.label)
        rows.append(row)
    trained = [row.cfg for row in rows if row.cfg]
    if options.get("model_scale") and trained and not any(map(comes_in_scales, trained)):
        raise AerodetError(f"{path}: --scale (model_scale) has no effect, as each of these models has one size")
    first = lookup(base, "randomness.seed") or 0
    title, layout = str(study.get("title", path.stem)), _layout(study, path, rows, baseline)
    return Study(title, rows, list(range(first, first + seeds)), base, split, *layout)
