"""Looking around a data folder: its entries, its split lists, and which folders of images and labels pair up."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from aerodet.datasets.formats.names import only_split_named, split_named
from aerodet.errors import AerodetError
from aerodet.media.images import IMAGE_SUFFIXES

IMAGE_FOLDERS = ("jpegimages", "images", "imgs", "img")
LABEL_FOLDERS = ("annotations", "labels", "xmls", "jsons")
# Says whether a folder itself holds label files of one format.
LabelTest = Callable[[Path], bool]


class Pair(NamedTuple):
    """A folder of images, and the folder with a label file for each. They may be the same one."""

    images: Path
    labels: Path


def children(folder: Path, *names: str) -> list[Path]:
    """Return the entries of `folder` that have one of `names`, in any letter case and in the order of `names`."""
    if not folder.is_dir():
        return []
    entries = {name.lower(): name for name in os.listdir(folder)}
    return [folder / entries[name.lower()] for name in names if name.lower() in entries]


def child(folder: Path, *names: str) -> Path | None:
    """Return the first of `children`."""
    return next(iter(children(folder, *names)), None)


def subfolders(folder: Path) -> list[Path]:
    """Return the folders in `folder` in order, without hidden ones. A link to one that holds it is refused."""
    with os.scandir(folder) as entries:
        # An entry knows its own type without another system call, but not that of a link's target.
        names = [e.name for e in entries if (os.path.isdir(e) if e.is_symlink() else e.is_dir())]
    found = [folder / name for name in sorted(names) if not name.startswith((".", "__"))]
    for inner in found:
        if inner.is_symlink() and folder.resolve().is_relative_to(inner.resolve()):
            raise AerodetError(f"{inner}: is a symlink loop: it leads back to {inner.resolve()}; remove the link")
    return found


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    """Return the files of `folder` itself that end in one of `suffixes`, in order, without hidden ones."""
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        names = [e.name for e in entries if e.name.lower().endswith(suffixes) and os.path.isfile(e)]
    return [folder / name for name in sorted(names) if not name.startswith(".")]


def holds(folder: Path, *suffixes: str) -> bool:
    """Return whether `folder` itself has an entry that ends in one of `suffixes`."""
    if not folder.is_dir():
        return False
    with os.scandir(folder) as entries:
        return any(entry.name.lower().endswith(suffixes) and not entry.name.startswith(".") for entry in entries)


def split_lists(folder: Path) -> dict[str, Path]:
    """Return the text files of `folder` that are named after a split, by split.

    `val.txt` wins over `valid.txt`.
    """
    found = defaultdict(list)
    for path in files_in(folder, ".txt"):
        if split := only_split_named(path.stem):
            found[split].append(path)
    lists = {}
    for split in ("train", "val", "trainval", "test"):
        paths = [path for path in found[split] if path.stem.lower() == split] or found[split]
        if len(paths) > 1:
            names = f"{paths[0].name} and {paths[1].name}"
            raise AerodetError(f"{folder}: {names} could both list the {split} split; keep one")
        if paths:
            lists[split] = paths[0]
    return lists


def _pair(place: Path, has_labels: LabelTest) -> Pair | None:
    labels = next(filter(has_labels, [*children(place, *LABEL_FOLDERS, *IMAGE_FOLDERS), place]), None)
    if labels is None:
        return None
    if images := child(place, *IMAGE_FOLDERS):
        return Pair(images, labels)
    if holds(place, *IMAGE_SUFFIXES):
        return Pair(place, labels)
    others = [folder for folder in subfolders(place) if holds(folder, *IMAGE_SUFFIXES)]
    return Pair(others[0], labels) if len(others) == 1 else None


def _mirrored_pairs(root: Path, has_labels: LabelTest) -> dict[str, Pair]:
    """Each `images/NAME` whose labels are in `labels/NAME` or beside the images, by NAME."""
    images = child(root, *IMAGE_FOLDERS)
    if not images or not images.is_dir():
        return {}
    pairs = {}
    for folder in subfolders(images):
        mirrors = [mirror for top in children(root, *LABEL_FOLDERS) for mirror in children(top, folder.name)]
        if labels := next(filter(has_labels, [*mirrors, folder]), None):
            pairs[folder.name] = Pair(folder, labels)
    return pairs


def paired_folders(root: Path, has_labels: LabelTest) -> dict[str, list[Pair]]:
    """Return the image and label folders below `root` by split, or under "all" if no split is named.

    Args:
        has_labels: Tells whether a folder holds this format's label files, of which there is one an image.
    """
    if pair := _pair(root, has_labels):
        return {"all": [pair]}
    pairs = _mirrored_pairs(root, has_labels)
    if not pairs:
        inner = {folder.name: pair for folder in subfolders(root) if (pair := _pair(folder, has_labels))}
        # Any other subfolder is a data set of its own, and not a part of this one.
        pairs = {name: pair for name, pair in inner.items() if split_named(name) or pair.labels == root / name}
    by_split = defaultdict(list)
    for name, pair in pairs.items():
        by_split[split_named(name)].append(pair)
    if None in by_split and not by_split.keys() & {"train", "trainval"}:  # `test_flight` among other flights
        return {"all": list(pairs.values())}
    return {split: each for split, each in by_split.items() if split}
