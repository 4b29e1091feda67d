"""Finding a split below a data root."""

from pathlib import Path

from aerodet.datasets.formats import visdrone
from aerodet.datasets.records import Split
from aerodet.errors import AerodetError


def read_split(root: str | Path, split: str, only_one_will_do: bool = False) -> Split:
    root = Path(root)
    if not root.is_dir():
        raise AerodetError(f"{root}: no such data folder; name yours with --data")
    found = visdrone.find(root)
    if only_one_will_do and len(found) == 1:
        (split,) = found
    if split not in found:
        raise AerodetError(f"{root}: has no VisDrone2019-DET-{split} folder with images and annotations in it")
    return found[split]()
