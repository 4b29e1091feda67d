"""The tables that people read in a study's report."""

import statistics
from collections.abc import Sequence

from aerodet.analysis.sweep.columns import COLUMNS, Column, Results, class_names, values_of
from aerodet.analysis.sweep.conditions import either
from aerodet.analysis.sweep.differences import COMPARED, Comparison
from aerodet.analysis.sweep.markup import TICK, Bold, Table
from aerodet.analysis.sweep.plan import Study
from aerodet.evaluation.difference import Difference
from aerodet.evaluation.protocols import get_protocol

_SCORES = ("precision", "recall", "F1", "AP50", "AP")
_COSTS = ("parameters", "gflops")  # the same at every seed, and better the lower they are
_CLASSES_A_TABLE = 5
_NONE = "–"
Columns = list[list[str]]  # each is a heading, then a cell for each row


def spread(values: Sequence[float]) -> tuple[float | None, float | None]:
    """Return the mean and the sample standard deviation, where they exist."""
    mean = statistics.fmean(values) if values else None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return mean, deviation


def _cell(values: Sequence[float], column: Column) -> str:
    shown = [f"{value / column.unit:.{column.digits}f}" for value in spread(values) if value is not None]
    return " ± ".join(shown) or _NONE


def _column(column: Column, by_row: Sequence[Sequence[float]], lowest_wins: bool = False) -> list[str]:
    """The best mean, as it is printed, is bold, unless all are equal."""
    means = [round(statistics.fmean(each) / column.unit, column.digits) if each else None for each in by_row]
    distinct = sorted({mean for mean in means if mean is not None}, reverse=not lowest_wins)
    best = distinct[:1] if len(distinct) > 1 else []
    cells = [_cell(values, column) for values in by_row]
    return [column.heading, *(Bold(cell) if mean in best else cell for cell, mean in zip(cells, means))]


def _figure_columns(study: Study, results: Results, keys: Sequence[str]) -> Columns:
    """Those of `keys` that any row has, and after them the paper's figures."""
    ours, papers = [], []
    for key in keys:
        by_row = [values_of(results[row.name], "figures", key) for row in study.rows]
        if any(by_row):
            by_row = [values[:1] for values in by_row] if key in _COSTS else by_row
            ours.append(_column(COLUMNS[key], by_row, lowest_wins=key in _COSTS))
        if any(key in row.paper for row in study.rows):
            cells = [_cell([row.paper[key]] if key in row.paper else [], COLUMNS[key]) for row in study.rows]
            papers.append([f"Paper {COLUMNS[key].heading}", *cells])
    return ours + papers


def _table(study: Study, title: str, sentences: Sequence[str], columns: Columns) -> Table:
    if any(column[0].startswith("Paper ") for column in columns):
        sentences = [*sentences, "The paper's figures are from its own full-size models, data and training."]
    labels = ["Model", *(row.label for row in study.rows)]
    return Table(title, " ".join(filter(None, sentences)), list(zip(labels, *columns)))


def _each(results: Results, key: str) -> str:
    return either(run[key] for runs in results.values() for run in runs if key in run)


def scores_table(study: Study, results: Results) -> Table:
    """Return the main table: the parts of each row, its scores, and the paper's."""
    ticks = [[part, *(TICK if row.name in has else "" for row in study.rows)] for part, has in study.ticks.items()]
    counts = ["Runs", *(str(len(results[row.name])) for row in study.rows)]
    at_best_f1 = get_protocol(study.protocol).report_f1
    point = "the score of the best mean F1" if at_best_f1 else f"score {_each(results, 'conf') or 0.25}"
    sentences = [
        "Scores are in percent, as mean ± standard deviation over the runs, with the best mean in bold.",
        f"Precision, recall and F1 are at IoU 0.5 and {point}.",
        study.complete.get("note", ""),
    ]
    return _table(study, "Scores", sentences, [*ticks, counts, *_figure_columns(study, results, _SCORES)])


def _difference_cells(difference: Difference | None) -> list[str]:
    if difference is None:
        return [_NONE, _NONE, _NONE]
    cells = [f"{100 * difference.value:+.2f}", difference.interval(0.01, 2) or _NONE]
    ignores_seeds = difference.includes_zero is False and not difference.covers_seeds
    verdict = f"{difference.verdict} in this run" if ignores_seeds else difference.verdict
    return [*(cell.replace("-", "−") for cell in cells), verdict]


def differences_table(study: Study, comparisons: dict[str, Comparison]) -> Table:
    """Return each row's differences from the baseline, with their intervals and what those say."""
    keys = [key for key in COMPARED if any(key in each.differences for each in comparisons.values())]
    cells = [["Model", *(heading for key in keys for heading in (f"Δ{key}", "95% interval", "Verdict"))]]
    covered, one_run, obstacles = [], [], {}
    for row in (row for row in study.rows if row.name in comparisons):
        differences, obstacle = comparisons[row.name]
        cells.append([row.label, *(cell for key in keys for cell in _difference_cells(differences.get(key)))])
        if obstacle:
            obstacles[row.label] = obstacle
        elif any(each.covers_seeds for each in differences.values()):
            covered.append(row.label)
        else:
            one_run.append(row.label)
    sentences = [f"Each row's mean minus that of {study.baseline.label}, in points."]
    if covered or one_run:
        sentences.append(f"Intervals are paired over the test images{' and cover seeds' if covered else ''}.")
        sentences.append("Where one includes zero, these runs do not show a difference.")
    if one_run:
        sentences.append(
            f"With one run on each side, the intervals{' of ' + ', '.join(one_run) if covered else ''} do not "
            "cover seeds: training again could give a difference outside them."
        )
    for obstacle in dict.fromkeys(obstacles.values()):
        labels = [label for label, own in obstacles.items() if own == obstacle]
        sentences.append(f"There is no interval for {', '.join(labels)}, because {obstacle}.")
    return Table(f"Differences from {study.baseline.label}", " ".join(sentences), cells)


def cost_table(study: Study, results: Results) -> Table:
    """Return the rates for small objects, and each model's size and speed."""
    sentences = [
        "Small objects are under 32² pixels. The share detected, with any class or the correct one, is in percent"
        f" at score {_each(results, 'conf') or 0.25}."
    ]
    if device := _each(results, "device"):
        sentences.append(f"GFLOPs are at {_each(results, 'size')}².")
        sentences.append(f"FPS is the median of the test, from a loaded frame to boxes, on {device}.")
    keys = [key for key in COLUMNS if key not in _SCORES]
    return _table(study, "Small objects and cost", sentences, _figure_columns(study, results, keys))


def class_tables(study: Study, results: Results) -> list[Table]:
    """Return AP50 by class, in tables that fit a page."""
    columns = [
        _column(
            COLUMNS["AP50"]._replace(heading=name),
            [values_of(results[row.name], "class_AP50", name) for row in study.rows],
        )
        for name in class_names(results)
    ]
    parts = (columns[start : start + _CLASSES_A_TABLE] for start in range(0, len(columns), _CLASSES_A_TABLE))
    return [_table(study, "AP50 by class", [f"In percent, by protocol {study.protocol}."], part) for part in parts]
