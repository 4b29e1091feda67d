"""Precision-recall curves, F1 curves and the confusion matrix."""

from pathlib import Path

import numpy as np

from aerodet.evaluation.breakdown import Breakdown
from aerodet.evaluation.curves import RECALL_STEPS
from aerodet.evaluation.threshold import THRESHOLDS, ClassCurves
from aerodet.media.figures import chart

_MAX_NAMED = 20


def _curves(
    path: Path, x: np.ndarray, curves: dict[str, np.ndarray], best: tuple[float, float] | None, **labels: str
) -> None:
    with chart([path, path.with_suffix(".pdf")], **labels) as axes:
        lines = [
            axes.plot(x, y, linewidth=1, linestyle="--" if n >= 10 else "-")[0]
            for n, y in enumerate(curves.values())
        ]
        mean = axes.plot(x, np.mean([*curves.values()] or [0 * x], axis=0), color="black", linewidth=2.5)
        named = list(curves) if len(curves) <= _MAX_NAMED else []
        axes.legend(mean + lines[: len(named)], ["mean", *named], loc="upper left", bbox_to_anchor=(1.01, 1))
        if best:
            axes.axvline(best[0], color="black", linestyle=":", linewidth=1)
            axes.plot(*best, "o", color="black")
            axes.text(best[0] + 0.01, 0.98, f"best mean F1: {best[1]:.3f} at {best[0]:g}", va="top")
        axes.set(xlim=(0, 1), ylim=(0, 1.01))
        axes.grid(alpha=0.3)


def _confusion(path: Path, breakdown: Breakdown) -> None:
    names, counts = [*breakdown.classes, "background"], breakdown.confusion
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    side = min(4 + 0.4 * len(names), 24)
    title = f"Score {breakdown.conf:g}, IoU 0.5; shaded by share of the row"
    with chart(path, (side, side * 0.9), title=title, xlabel="detected as", ylabel="truth") as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        if len(names) <= 2 * _MAX_NAMED:
            for row, column in zip(*counts.nonzero()):
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=8)


def save_plots(folder: Path, curves: ClassCurves, breakdown: Breakdown) -> None:
    """Save the precision and F1 curves, with the best threshold marked, and the confusion matrix."""
    about = f"at IoU 0.5, protocol {breakdown.protocol}"
    labels = dict(title=f"Precision {about}", xlabel="recall", ylabel="precision")
    _curves(folder / "pr_curve.png", RECALL_STEPS, curves.precision, None, **labels)
    labels = dict(title=f"F1 {about}", xlabel="score threshold", ylabel="F1")
    _curves(folder / "f1_curve.png", THRESHOLDS, curves.f1, curves.best(), **labels)
    _confusion(folder / "confusion_matrix.png", breakdown)
