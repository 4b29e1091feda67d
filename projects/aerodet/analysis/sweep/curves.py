"""A study's scores and loss, by epoch."""

import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib.ticker import MaxNLocator

from aerodet.analysis.sweep.columns import Results
from aerodet.analysis.sweep.plan import Study
from aerodet.media.figures import chart

CURVES = {"AP50": "validation AP50", "AP": "validation AP", "loss": "training loss of a batch"}


def save_curves(path: Path, key: str, study: Study, results: Results) -> None:
    """Save every row's curve of one of `CURVES` as the PNG file `path`, and as a PDF file beside it."""
    label = CURVES[key] + (f" ({study.protocol})" if key != "loss" else "")
    with chart([path, path.with_suffix(".pdf")], (9, 5), xlabel="epoch", ylabel=label, title=study.title) as axes:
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
