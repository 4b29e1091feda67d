"""The labels that result files are scored against."""

from pathlib import Path

from aerodet.datasets.formats import coco
from aerodet.datasets.layout import discover
from aerodet.datasets.records import Split, raise_errors
from aerodet.datasets.splits import read_split
from aerodet.errors import AerodetError


def read_truth(path: Path, split: str | None = None, format: str | None = None) -> tuple[Split, str]:
    """Return the labels of a `split` at `path`, and their format. A COCO file needs no images."""
    if path.suffix.lower() == ".json":
        if split or format not in (None, "coco"):
            raise AerodetError(f"{path}: {'--split' if split else '--format'} has no effect on one COCO file")
        truth, format = coco.read(path), "coco"
    else:
        layout = discover(path, format)
        if split is None and len(layout.splits) > 1:
            raise AerodetError(f"{path}: holds the splits {', '.join(layout.splits)}; choose one with --split")
        truth, format = read_split(layout, split) if split else layout.readers[layout.splits[0]](), layout.format
    raise_errors(truth.problems)
    if not truth.labelled:
        raise AerodetError(f"{truth.source}: has no labels to score against")
    return truth, format
