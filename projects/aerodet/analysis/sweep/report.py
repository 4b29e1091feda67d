"""The files of a study's report, from its runs' results."""

from collections.abc import Sequence
from pathlib import Path

import aerodet
from aerodet.analysis.sweep.columns import COLUMNS, Results, class_names, values_of
from aerodet.analysis.sweep.conditions import HEADINGS, conditions_of, describe_conditions
from aerodet.analysis.sweep.curves import CURVES, save_curves
from aerodet.analysis.sweep.differences import COMPARED, Comparison, compare_rows
from aerodet.analysis.sweep.latex import latex_report
from aerodet.analysis.sweep.markup import comma_separated, markdown, markdown_text
from aerodet.analysis.sweep.plan import Study
from aerodet.analysis.sweep.store import FORMAT_VERSION
from aerodet.analysis.sweep.tables import class_tables, cost_table, differences_table, scores_table, spread
from aerodet.evaluation.report import write_json
from aerodet.files import write_text

REPORT_FILES = (
    *(f"report.{suffix}" for suffix in ("md", "tex", "csv", "json")),
    *(f"curves_{key}.{suffix}" for key in CURVES for suffix in ("png", "pdf")),
)
_BANDS = "Lines are means, and bands span the runs."


def _numbers(study: Study, results: Results, comparisons: dict[str, Comparison]) -> list[list]:
    """For spreadsheets: plain values, each in a column of its own."""
    lines = []
    for row in study.rows:
        runs = results[row.name]
        line: dict[str, object] = dict(row=row.name, label=row.label, protocol=study.protocol, runs=len(runs))
        for key in COLUMNS:
            line[key], line[f"{key}_std"] = spread(values_of(runs, "figures", key))
            line[f"{key}_paper"] = row.paper.get(key)
        for name in class_names(results):
            line[f"AP50/{name}"], line[f"AP50/{name}_std"] = spread(values_of(runs, "class_AP50", name))
        line["baseline"] = study.baseline.name
        differences = comparisons[row.name].differences if row.name in comparisons else {}
        for key in COMPARED:
            values = differences[key].as_dict() if key in differences else {}
            for name in ("difference", "low", "high", "includes_zero", "covers_seeds"):
                line[f"{key}_{name}"] = values.get(name)
        conditions = conditions_of(row, runs)
        lines.append(line | {key: conditions.get(key, line.get(key)) for key in HEADINGS})
    return [list(lines[0]), *(list(line.values()) for line in lines)]


def _content(study: Study, results: Results, comparisons: dict[str, Comparison]) -> dict:
    rows = {}
    for row in study.rows:
        differences = comparisons[row.name].differences if row.name in comparisons else {}
        rows[row.name] = dict(
            label=row.label,
            paper=row.paper,
            conditions=conditions_of(row, results[row.name]),
            differences={key: each.as_dict() for key, each in differences.items()},
            runs=[{key: value for key, value in run.items() if key != "resampled"} for run in results[row.name]],
        )
    about = dict(title=study.title, protocol=study.protocol, baseline=study.baseline.name)
    return dict(format_version=FORMAT_VERSION, aerodet_version=aerodet.__version__, **about, rows=rows)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)


def write_report(folder: Path, study: Study, results: Results, failures: Sequence[str]) -> str:
    """Save `REPORT_FILES` in `folder`, and return the conditions, the scores and the differences as text."""
    comparisons, conditions = compare_rows(study, results), describe_conditions(study, results)
    scores = scores_table(study, results)
    differences = [differences_table(study, comparisons)] if comparisons else []
    details = [cost_table(study, results), *class_tables(study, results)]
    for key in CURVES:
        save_curves(folder / f"curves_{key}.png", key, study, results)

    summary = [_bullets(conditions), *map(markdown, [scores, *differences])]
    if not results[study.baseline.name]:
        summary.append(
            markdown_text(f"There are no differences, as the baseline {study.baseline.label} has no run.")
        )
    parts = [f"# {markdown_text(study.title)}", *summary]
    if failures:
        parts += ["## Failed", _bullets(failures)]
    parts += [*map(markdown, details), "## Curves", _BANDS]
    parts += [f"![{label}](curves_{key}.png)" for key, label in CURVES.items()]
    write_text(folder / "report.md", "\n\n".join(parts) + "\n")

    main = scores._replace(title=study.title, caption=". ".join([*conditions, scores.caption]))
    figures = {f"curves_{key}.pdf": f"The {label}, by epoch. {_BANDS}" for key, label in CURVES.items()}
    write_text(folder / "report.tex", latex_report([main, *differences, *details], figures))
    write_text(folder / "report.csv", comma_separated(_numbers(study, results, comparisons)))
    write_json(folder / "report.json", dict(_content(study, results, comparisons), failures=list(failures)))
    return "\n\n".join(summary) + "\n"
