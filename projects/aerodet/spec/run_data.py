"""The images that a run trains, validates and tests on."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from aerodet.datasets.history import History, encode, holds_exactly, only
from aerodet.datasets.layout import discover
from aerodet.datasets.records import Split, join, summarise
from aerodet.datasets.source import Extent, Source, data_roots
from aerodet.datasets.unused import unused_images
from aerodet.errors import AerodetError
from aerodet.spec.model import class_count
from aerodet.spec.object_sizes import object_sides, percentiles, refuse_oversized_objects
from aerodet.spec.sections import aerial_datasets, classes_of

_TRAINING_SPLITS = ("train", "trainval")


@dataclass
class RunData:
    """For each loader, a split for each of its `aerial_datasets`; and what to tell the user about them."""

    splits: dict[str, list[Split]] = field(default_factory=dict)
    history: History = field(default_factory=History)
    notes: list[str] = field(default_factory=list)
    frame_sides: list[float] | None = None  # these two are as in `Meta`
    object_sides: list[float] | None = None

    def joined(self, loader: str) -> Split | None:
        """Return all of a loader's images as one split; None if other code reads its data."""
        splits = self.splits.get(loader) or []
        return join(splits, splits[0].source) if len(splits) > 1 else next(iter(splits), None)


def _read(dataset: dict, extent: Extent = "split") -> Split:
    if not dataset.get("data_root"):
        raise AerodetError("name the data with --data")
    return Source.of(dataset).read(
        dataset["data_root"], classes_of(dataset), bool(dataset.get("test_mode")), extent
    )


def _migrated(history: History, dataset: dict) -> History:
    if not history.dealt_from:
        return history
    source = Source.of(dataset)
    history = history.migrated(source.read_all_classes(dataset["data_root"], "pool"), source.split_seed)
    return replace(history, val="") if source.resplit else history  # whose other images include a test part


def _as_saved(dataset: dict, split: Split, saved: str, notes: list[str]) -> Split:
    """The images that a resumed run had for this data set, where a new run would get `split`."""
    if holds_exactly(split, saved):
        return split
    kept = only(_read(dataset, "pool"), saved)
    if [record.name for record in kept.records] == [record.name for record in split.records]:
        return split
    notes.append(
        f"{split.source}: has changed. The run keeps its own {dataset.get('split')} images, of which "
        f"{len(kept.records):,} are there. To use added images, start a new run with --weights."
    )
    return replace(kept, made_by=split.made_by and "as the run was split")


def _same_source(cfg: dict, saved_cfg: dict, loader: str) -> bool:
    """Whether no option has chosen other images. Data may have moved, or been converted."""

    def choices(config: dict) -> list[Any]:
        sources = [(Source.of(d), len(data_roots(d["data_root"]))) for d in aerial_datasets(config, loader)]
        return [(s.split, tuple(s.resplit or ()), s.split_seed, folders) for s, folders in sources]

    return choices(cfg) == choices(saved_cfg)


def _validation_split(dataset: dict, history: History, kept: str, notes: list[str]) -> Split:
    split = _read(dataset)
    unseen = history.unseen(split)
    if kept and not holds_exactly(split, kept):
        saved = _as_saved(dataset, unseen, kept, notes)
        split, unseen = saved, history.unseen(saved)
    shared = len(split.records) - len(unseen.records)
    if not shared or dataset.get("split") in _TRAINING_SPLITS:
        return split
    found = f"{split.source}: shares {shared:,} of its {len(split.records):,} images with training"
    if unseen.records:
        notes.append(f"{found}. They are trained on, and left out of validation.")
        return unseen
    notes.append(f"{found}. The scores of this run say nothing about images that it was not trained on.")
    return split


def first_training_split(cfg: dict) -> Split | None:
    """Return the images of a complete config's first training set, if aerodet reads it and it has objects."""
    split = next(map(_read, aerial_datasets(cfg, "train_dataloader")), None)
    return split if split and any(split.class_counts().values()) else None


def training_data(cfg: dict, before: History, saved_cfg: dict | None = None) -> RunData:
    """Return the splits that a complete config trains and validates on, or refuse data that cannot work.

    Args:
        before: The history of the weights that the run starts or goes on from.
        saved_cfg: The config that it had, if it is resumed. It then keeps its images.
    """
    data, trainsets = RunData(history=before), aerial_datasets(cfg, "train_dataloader")
    if not trainsets:
        return data
    before = _migrated(before, trainsets[0])
    keeps = {
        name: bool(saved_cfg and _same_source(cfg, saved_cfg, name))
        for name in ("train_dataloader", "val_dataloader")
    }
    keeps_train = keeps["train_dataloader"] and before.train
    splits = [_read(each) for each in trainsets]
    if keeps_train:
        splits = [_as_saved(each, split, before.train, data.notes) for each, split in zip(trainsets, splits)]
    data.splits["train_dataloader"] = splits
    train = data.joined("train_dataloader")
    assert train is not None
    if saved_cfg and before.train and not only(train, before.train).records:
        raise AerodetError(f"{train.source}: has none of the images that the resumed run was trained on")
    if not any(train.class_counts().values()):
        raise AerodetError(
            f"{train.source}: has no objects to train on, of the classes {', '.join(train.classes)}"
        )
    if class_count(cfg) not in (None, len(train.classes)):
        raise AerodetError(f"{train.source}: has {len(train.classes)} classes, but num_classes={class_count(cfg)}")
    data.frame_sides = percentiles([record.long_side for record in train.records])
    if (sides := object_sides(cfg, train)) is not None:
        refuse_oversized_objects(cfg, train, sides)
        data.object_sides = percentiles(sides)
    if not saved_cfg:
        data.notes += _unused_images(trainsets[0])

    history = before.followed_by(train)
    kept = before.val if keeps_train and keeps["val_dataloader"] else ""
    valsets = aerial_datasets(cfg, "val_dataloader")
    data.splits["val_dataloader"] = [_validation_split(each, history, kept, data.notes) for each in valsets]
    val = data.joined("val_dataloader")
    if val is not None and not any(val.class_counts().values()):
        raise AerodetError(
            f"{val.source}{f' ({val.made_by})' if val.made_by else ''}: has no objects to validate on. Label more "
            "images, or do without: --cfg-options val_cfg=None val_dataloader=None val_evaluator=None"
        )
    data.history = replace(history, val=encode(val.records if val else []))
    return data


def _unused_images(dataset: dict) -> list[str]:
    """Lines that count the images in the data's folders that none of their splits has."""
    source, lines = Source.of(dataset), []
    for root in data_roots(dataset["data_root"]):
        if not source.has_files(root):
            layout = discover(root, source.format)
            with suppress(AerodetError):  # a fault in a split that this run does not read is for `data check`
                lines += summarise(unused_images(layout, [layout.readers[name]() for name in layout.splits]))
    return lines


def _choose_split(cfg: dict, name: str) -> None:
    datasets = aerial_datasets(cfg, "test_dataloader")
    if not datasets:
        raise AerodetError("--split needs a data set of the type AerialDataset; --data gives a config one")
    for dataset in datasets:
        source = Source.of(dataset)
        if source.split != name and not source.resplit and source.has_files(data_roots(dataset["data_root"])[0]):
            # Its files are named, so those of another split can only come from another of the config's loaders.
            other = next((each for each in aerial_datasets(cfg) if each.get("split") == name), None)
            if other is None:
                raise AerodetError(f"the config names the files of its splits, and has no {name} split")
            dataset.update(Source.keys_of(other))
        dataset["split"] = name


def testing_data(cfg: dict, history: History, split_name: str | None = None) -> RunData:
    """Return the splits that a complete config tests on, without the images that `history` was trained on.

    They stay in a training split that is asked for by name, in the config or as `split_name`.
    """
    if split_name:
        _choose_split(cfg, split_name)
    data = RunData(dict(test_dataloader=[]), history)
    for dataset in aerial_datasets(cfg, "test_dataloader"):
        split = _read(dataset, "test")
        if dataset.get("split") not in _TRAINING_SPLITS:
            unseen = _migrated(history, dataset).unseen(split)
            if (left_out := len(split.records) - len(unseen.records)) and not unseen.records:
                raise AerodetError(
                    f"{split.source}: the model was trained on all {left_out:,} of these images, so none is "
                    "left to test. Name other data with --data, or ask for the training images with --split train."
                )
            if left_out:
                data.notes.append(
                    f"Left out {left_out:,} of {len(split.records):,}, which the model was trained on"
                )
            split = unseen
        data.splits["test_dataloader"].append(split)
    return data
