"""What to tell someone whose folder is in no known format."""

import os
from collections import Counter
from pathlib import Path

from aerodet.datasets.formats.folders import subfolders
from aerodet.datasets.formats.yolo_files import NAMES_FILES
from aerodet.media.images import IMAGE_SUFFIXES

_MOST_FILES, _MOST_FOLDERS = 50_000, 1_000
_ARCHIVES = {".zip", ".tar", ".gz", ".tgz", ".rar", ".7z"}
_ADVICE = {
    ".txt": "YOLO's .txt labels need their class names, in a classes.txt, obj.names or data.yaml, and VisDrone's "
    "need images/ and annotations/ side by side",
    ".xml": "VOC needs one .xml file an image, beside it or in Annotations/",
    ".json": "COCO needs a .json file with 'images' and 'categories', in the folder or in annotations/, and "
    "LabelMe one with 'shapes' beside each image",
}


def _file_names(place: Path) -> tuple[list[str], bool]:
    """The lower-case names of the files in and below `place`, nearest first, and whether that is all of them."""
    if not place.is_dir():
        return [place.name.lower()], True
    names: list[str] = []
    folders = [place]
    for count, folder in enumerate(folders):
        if len(names) > _MOST_FILES or count > _MOST_FOLDERS:
            return names, False
        if os.access(folder, os.R_OK):
            with os.scandir(folder) as entries:
                names += [e.name.lower() for e in entries if not e.name.startswith(".") and os.path.isfile(e)]
            folders += subfolders(folder)
    return names, True


def _missing(images: int, suffixes: Counter, has_names: bool) -> str:
    advice = dict(_ADVICE)
    if has_names:
        advice[".txt"] = "YOLO needs a .txt file of numbers for each image, beside it or in labels/"
    if fitting := [text for suffix, text in advice.items() if suffix in suffixes]:
        return "; ".join(fitting if images else ["The images are missing", *fitting])
    if _ARCHIVES & suffixes.keys():
        return "Unpack the archive first"
    if images:
        return "Label files (.txt, .xml or .json) are missing; `aerodet prelabel` makes a first draft of them"
    return "Images and label files (.txt, .xml or .json) are missing"


def what_is_missing(place: Path) -> str:
    """Return two sentences: which files `place` has, and what a data set would need besides."""
    names, complete = _file_names(place)
    others = [name for name in names if not name.endswith(IMAGE_SUFFIXES)]
    images, suffixes = len(names) - len(others), Counter(os.path.splitext(name)[1] or "other" for name in others)
    counts = [(images, "image"), *((count, f"{suffix} file") for suffix, count in suffixes.most_common(5))]
    seen = ", ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for count, noun in counts)
    has_names = any(name in NAMES_FILES or name.endswith(".names") for name in others)
    return f"Seen: {'' if complete else 'at least '}{seen}. {_missing(images, suffixes, has_names)}."
