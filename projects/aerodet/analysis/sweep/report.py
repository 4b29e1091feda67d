"""A study's tables and curves, from its runs' results."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.ticker import MaxNLocator

from aerodet.analysis.sweep.columns import COLUMNS, Column
from aerodet.analysis.sweep.markup import comma_separated, latex, markdown, markdown_text
from aerodet.analysis.sweep.plan import Row, Study
from aerodet.analysis.sweep.store import FORMAT_VERSION
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.report import write_json
from aerodet.files import write_text
from aerodet.media.figures import chart

Results = dict[str, list[dict]]  # by row, one for each seed
_FIXED = ("parameters", "gflops")  # the same at every seed
_CURVES = {"AP50": "validation AP50", "AP": "validation AP", "loss": "training loss of a batch"}
REPORT_FILES = (
    *(f"report.{suffix}" for suffix in ("md", "tex", "csv", "json")),
    *(f"curves_{key}.png" for key in _CURVES),
)


def _values(runs: Iterable[dict], part: str, key: str) -> list[float]:
    return [run[part][key] for run in runs if key in run[part]]


def _spread(values: Sequence[float]) -> tuple[float | None, float | None]:
    """The mean and the sample standard deviation, where they exist."""
    return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None


def _cell(values: Sequence[float], column: Column, paper: float | None = None) -> str:
    shown = [f"{value / column.unit:.{column.digits}f}" for value in _spread(values) if value is not None]
    return (" ± ".join(shown) or "–") + ("" if paper is None else f" (paper: {_cell([paper], column)})")


def _main_table(rows: Sequence[Row], results: Results) -> list[list[str]]:
    table = [["Model", "Runs", *(column.heading for column in COLUMNS.values())]]
    for row in rows:
        runs = results[row.name]
        cells = (
            _cell(_values(runs[:1] if key in _FIXED else runs, "figures", key), column, row.paper.get(key))
            for key, column in COLUMNS.items()
        )
        table.append([row.label, str(len(runs)), *cells])
    return table


def _numbers(study: Study, results: Results, classes: Sequence[str]) -> list[list]:
    """For spreadsheets: plain values, with each mean, deviation and paper's figure in a column of its own."""
    kinds = ("", "_std", "_paper")
    table: list[list] = [["row", "label", "protocol", "runs", *(key + kind for key in COLUMNS for kind in kinds)]]
    table[0] += [f"AP50/{name}{kind}" for name in classes for kind in kinds[:2]]
    for row in study.rows:
        runs = results[row.name]
        table.append([row.name, row.label, study.protocol, len(runs)])
        table[-1] += [
            cell for key in COLUMNS for cell in (*_spread(_values(runs, "figures", key)), row.paper.get(key))
        ]
        table[-1] += [cell for name in classes for cell in _spread(_values(runs, "class_AP50", name))]
    return table


def _method(study: Study, runs: Sequence[dict]) -> str:
    def each(key: str, form: str = "") -> str:
        return " or ".join(dict.fromkeys(format(run[key], form) for run in runs if key in run))

    conf = f"score {each('conf', 'g')}"
    point = "the score of the best mean F1" if get_protocol(study.protocol).report_f1 else conf
    text = f"Protocol {study.protocol}. Scores are in percent, as mean ± standard deviation over the runs."
    if runs:
        text += (
            f" They are of {each('images', ',')} images. Precision, recall and F1 are at IoU 0.5 and {point}."
            f" Small objects are under 32² pixels, and are detected, with any class or the correct one, at {conf}."
        )
    if epochs := [run["epochs"] for run in runs if "epochs" in run]:
        span = " to ".join(dict.fromkeys(f"{value:.3g}" for value in (min(epochs), max(epochs))))
        text += (
            f" Training took {span} epochs. GFLOPs are at {each('size')}². FPS is the median of the test, from a"
            f" loaded frame to boxes, on {each('device')}."
        )
    if any(row.paper for row in study.rows):
        text += " The paper's figures are from its own full-size models, data and training."
    return f"{text} {study.complete.get('note', '')}".strip()


def _plot(path: Path, key: str, study: Study, results: Results) -> None:
    label = _CURVES[key] + (f" ({study.protocol})" if key != "loss" else "")
    with chart(path, (9, 5), xlabel="epoch", ylabel=label, title=study.title) as axes:
        lines = []
        for number, row in enumerate(study.rows):
            by_epoch = defaultdict(list)
            for run in results[row.name]:
                for epoch, value in run.get("curves", {}).get(key, ()):
                    by_epoch[epoch].append(value)
            if by_epoch:
                epochs, values = zip(*sorted(by_epoch.items()))
                style = dict(
                    marker="o" if len(epochs) <= 30 else None, linestyle=("-", "--", ":")[number // 10 % 3]
                )
                (line,) = axes.plot(epochs, list(map(statistics.fmean, values)), markersize=4, **style)  # type: ignore[arg-type]
                low, high = list(map(min, values)), list(map(max, values))
                axes.fill_between(epochs, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
                lines.append((line, row.label))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        if lines:
            axes.legend(*zip(*lines), loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def write_report(folder: Path, study: Study, results: Results, failures: Sequence[str]) -> str:
    """Saves report.{md,tex,csv,json} and the curves, and returns the main table with its method."""
    runs = [run for row in study.rows for run in results[row.name]]
    classes = list(dict.fromkeys(name for run in runs for name in run["class_AP50"]))
    table, method = _main_table(study.rows, results), _method(study, runs)
    by_class = [["Model", *classes]] + [
        [row.label, *(_cell(_values(results[row.name], "class_AP50", name), COLUMNS["AP50"]) for name in classes)]
        for row in study.rows
    ]
    for key in _CURVES:
        _plot(folder / f"curves_{key}.png", key, study, results)
    parts = [f"# {markdown_text(study.title)}", markdown(table), markdown_text(method)]
    if failures:
        parts += ["## Failed", "\n".join(f"- {markdown_text(failure)}" for failure in failures)]
    parts += ["## AP50 by class", markdown(by_class), "## Curves", "Lines are means, and bands span the runs."]
    parts += [f"![{label}](curves_{key}.png)" for key, label in _CURVES.items()]
    write_text(folder / "report.md", "\n\n".join(parts) + "\n")
    captions = f"{study.title}. {method}", f"AP50 by class, in percent. Protocol {study.protocol}."
    tables = "\n\n".join(map(latex, (table, by_class), captions))
    write_text(folder / "report.tex", f"% Needs \\usepackage{{booktabs,graphicx}}\n{tables}\n")
    write_text(folder / "report.csv", comma_separated(_numbers(study, results, classes)))
    rows = {row.name: dict(label=row.label, paper=row.paper, runs=results[row.name]) for row in study.rows}
    whole = dict(format_version=FORMAT_VERSION, title=study.title, protocol=study.protocol, rows=rows)
    write_json(folder / "report.json", dict(whole, failures=list(failures)))
    return f"{markdown(table)}\n\n{method}\n"
