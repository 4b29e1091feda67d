"""A model's detections on a split, and all that is reported about them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from aerodet.datasets.records import Record
from aerodet.evaluation.breakdown import Breakdown, break_down
from aerodet.evaluation.report import format_scores, write_json
from aerodet.evaluation.scoring import score
from aerodet.evaluation.tables import Detections
from aerodet.evaluation.threshold import ClassCurves
from aerodet.files import write_text

TABLES_FILE = "scores.txt"
REPORT_FILES = (
    *(TABLES_FILE, "scores.json", "breakdown.json", "confusion_matrix.png"),
    *("pr_curve.png", "pr_curve.pdf", "f1_curve.png", "f1_curve.pdf"),
)


class Outcome:
    """The breakdown and the plots use the first of `protocols`, at the score threshold `conf`."""

    def __init__(
        self,
        protocols: Sequence[str],
        records: Sequence[Record],
        detections: Sequence[Detections],
        classes: Sequence[str],
        conf: float = 0.25,
    ) -> None:
        self.inputs, self.conf = (records, detections, classes), conf
        self.scores = [score(name, *self.inputs) for name in protocols]
        self.metrics = {key: value for scores in self.scores for key, value in scores.flat().items()}

    @cached_property
    def breakdown(self) -> Breakdown:
        return break_down(self.scores[0].protocol, *self.inputs, self.conf)

    @cached_property
    def curves(self) -> ClassCurves:
        return ClassCurves.of(self.scores[0].protocol, *self.inputs)

    def report(self, folder: Path | None) -> str:
        """Return the tables as text. With `folder`, they and the plots are saved there too."""
        if not self.scores:
            return ""
        breakdown = self.breakdown
        tables = "\n\n".join([*map(format_scores, self.scores), breakdown.as_text()])
        if folder:
            from aerodet.evaluation.plots import save_plots  # Matplotlib is slow to import

            write_text(folder / TABLES_FILE, tables + "\n")
            write_json(folder / "scores.json", self.metrics)
            write_json(folder / "breakdown.json", breakdown.as_dict())
            save_plots(folder, self.curves, breakdown)
        return tables
