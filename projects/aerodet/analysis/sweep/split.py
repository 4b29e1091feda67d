"""The split that a study reports, and which of a run's weights may be scored on it."""

import copy
from dataclasses import dataclass

from aerodet.datasets.history import History
from aerodet.datasets.records import Record
from aerodet.datasets.source import Source, data_roots
from aerodet.errors import AerodetError
from aerodet.spec.resume import BEST, LAST
from aerodet.spec.run_data import testing_data
from aerodet.spec.sections import aerial_datasets, classes_of, datasets_of


@dataclass(frozen=True)
class ReportedSplit:
    """What a row is scored on.

    Args:
        data, name: What a report calls the data set and the split.
        requested: The split to ask a test for; None if it is the config's own.
        weights: `best.pth` if other images chose it, and otherwise `last.pth`.
        validation: The name of the split that chooses `best.pth`.
    """

    data: str
    name: str
    requested: str | None
    weights: str
    validation: str


def tested_datasets(cfg: dict, split: str | None) -> list[dict]:
    """Return the configs of the data sets that a complete config tests on; `split` replaces its own."""
    tested = copy.deepcopy(cfg)
    if split:
        truth = testing_data(tested, History(), split).joined("test_dataloader")
        if truth and not truth.labelled:
            raise AerodetError(f"{truth.source}: has no labels, so a sweep cannot report the {split} split")
    return aerial_datasets(tested, "test_dataloader")


def _identity(record: Record) -> tuple:
    """What an image has in common with a copy of itself in another folder."""
    return record.path.name, record.path.stat().st_size, record.window


def _images(datasets: list[dict]) -> set[tuple]:
    splits = (Source.of(each).read(each["data_root"], classes_of(each), for_test=True) for each in datasets)
    return {_identity(record) for split in splits for record in split.records}


def _name(datasets: list[dict]) -> str:
    names = []
    for dataset in datasets:
        source = Source.of(dataset)
        ratio = ":".join(map(str, source.resplit or ()))
        names.append(f"{source.split} (of a {ratio} split by seed {source.split_seed})" if ratio else source.split)
    return " + ".join(dict.fromkeys(names))


def reported_split(cfg: dict, split: str | None) -> ReportedSplit:
    """Return what the complete config of a row is scored on. `split` takes the place of its test split."""
    if {Source.of(each).split for each in aerial_datasets(cfg, "test_dataloader")} == {split}:
        split = None
    tested, validated = tested_datasets(cfg, split), aerial_datasets(cfg, "val_dataloader")
    # Where other code reads either split, nothing shows that they are apart.
    apart = tested and validated and _name(tested) != _name(validated) and not _images(tested) & _images(validated)
    datasets = datasets_of(cfg, "test_dataloader")
    folders = [root.name for each in datasets for root in data_roots(each.get("data_root") or ())]
    name = _name(tested) or " + ".join(str(each.get("ann_file")) for each in datasets)
    return ReportedSplit(
        " + ".join(dict.fromkeys(folders)), name, split, BEST if apart else LAST, _name(validated)
    )
