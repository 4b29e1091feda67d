"""The images of a data folder that none of its splits has."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from aerodet.datasets.formats.folders import files_in
from aerodet.datasets.layout import Layout
from aerodet.datasets.records import Problem, Split
from aerodet.files import list_files
from aerodet.media.images import IMAGE_SUFFIXES
from aerodet.outputs import without_outputs

# Pictures as cameras and browsers save them, which aerodet does not read.
_UNREAD_SUFFIXES = (
    *(".gif", ".heic", ".heif", ".avif", ".jfif", ".jpe", ".jp2", ".jxl", ".mpo", ".ppm", ".pgm", ".pnm", ".tga"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raw", ".exr"),
)


def unused_images(layout: Layout, splits: Iterable[Split]) -> list[Problem]:
    """Return a note for each image in the folder of `layout` that `splits` neither hold nor report.

    If the layout is a label file's, the folders of its images are searched.
    """
    splits = list(splits)
    used = [record.path for split in splits for record in split.records]
    top = layout.outer or layout.root
    if top.is_dir():
        present = list_files(top, IMAGE_SUFFIXES + _UNREAD_SUFFIXES)
    else:
        folders = dict.fromkeys(path.parent for path in used)
        present = [file for folder in folders for file in files_in(folder, *IMAGE_SUFFIXES, *_UNREAD_SUFFIXES)]
    real_folder = cache(os.path.realpath)

    def identity(path: Path) -> tuple[str, str]:
        folder, name = os.path.split(path)
        return real_folder(folder), name

    known = set(map(identity, [*used, *(problem.file for split in splits for problem in split.problems)]))
    unused = without_outputs(path for path in present if identity(path) not in known)
    if unused:  # a split may be made of links to them
        linked = {os.path.realpath(path) for path in used if path.is_symlink()}
        unused = [path for path in unused if os.path.join(*identity(path)) not in linked]
    return [Problem(path, None, _cause(path)) for path in unused]


def _cause(path: Path) -> str:
    if path.name.lower().endswith(IMAGE_SUFFIXES):
        return "image that no split has, not used"
    return f"{path.suffix.lower()} image, not used: save it as PNG or JPEG"
