"""Finding and decoding what to detect on."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from aerodet.errors import AerodetError
from aerodet.files import list_files
from aerodet.media.images import IMAGE_SUFFIXES, read_image

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mpg", ".mpeg", ".ts")
OUTPUT_FOLDERS = ("pictures", "results")


@dataclass
class Frame:
    """An image, or the `number`-th frame, from 1, of a video. `name` is its file's, unique among the sources."""

    path: Path
    name: str
    image: np.ndarray
    number: int | None = None
    fps: float = 0.0


def _expand(source: str | Path, out: Path) -> list[Path]:
    named = (
        [Path(source)]
        if Path(source).exists()
        else [Path(p) for p in sorted(glob.glob(str(source), recursive=True))]
    )
    if not named:
        raise AerodetError(f"{source}: no such file or folder")
    files = []
    for path in (Path(os.path.abspath(each)) for each in named):
        if path.is_dir():
            files += list_files(path, IMAGE_SUFFIXES + VIDEO_SUFFIXES)
        elif Path(source).exists() or path.name.lower().endswith(IMAGE_SUFFIXES + VIDEO_SUFFIXES):
            files.append(path)
    folders = {folder: folder.resolve() for folder in {file.parent for file in files}}
    ours = {
        folder for folder, real in folders.items() if any(real.is_relative_to(out / n) for n in OUTPUT_FOLDERS)
    }
    if out in folders.values() or out == Path(source).resolve() or (ours and len(ours) == len(folders)):
        raise AerodetError(f"{out}: the outputs would land among the files of {source}; choose another --out")
    if not files:
        raise AerodetError(f"{source}: holds no images or videos")
    return [file for file in files if file.parent not in ours]  # not the pictures from last time


def plan(sources: Sequence[str | Path], out: Path) -> dict[Path, str]:
    """Each file of some files, folders and globs, with a name for its outputs that no other has."""
    files = list(dict.fromkeys(file for source in sources for file in _expand(source, out.resolve())))
    base = Path(os.path.commonpath([file.parent for file in files]))
    names: dict[Path, str] = {}
    used: set[str] = set()
    for file in files:
        name = file.relative_to(base).with_suffix("").as_posix()
        while name.lower() in used:
            name += f"_{file.suffix[1:]}"
        used.add(name.lower())
        names[file] = name
    return names


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _video_frames(path: Path, name: str) -> Iterator[Frame]:
    video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    try:
        fps, stated, count = video.get(cv2.CAP_PROP_FPS), int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0
        while (image := video.read()[1]) is not None:
            count += 1
            yield Frame(path, name, image, count, fps)
    finally:
        video.release()
    if not count:
        raise AerodetError(f"{path}: cannot decode the video: it is corrupt, or its codec is unknown")
    if count < 0.95 * stated - 2:  # some containers only estimate their length
        raise AerodetError(f"{path}: ends after {count} of its {stated} frames")


def frames(names: dict[Path, str]) -> Iterator[Frame | AerodetError]:
    """An unreadable file gives its error in its place."""
    for path, name in names.items():
        try:
            yield from _video_frames(path, name) if is_video(path) else [Frame(path, name, read_image(path))]
        except AerodetError as error:
            yield error
