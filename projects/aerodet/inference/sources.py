"""Finding and decoding what to detect on."""

import glob
import math
import mimetypes
import os
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aerodet.console import note
from aerodet.errors import AerodetError
from aerodet.files import list_files
from aerodet.media.images import IMAGE_SUFFIXES, image_size
from aerodet.media.inputs import LARGE_PIXELS, is_tiff_file
from aerodet.media.rasters import Raster
from aerodet.media.video import VIDEO_SUFFIXES, VideoFrame, holds_video
from aerodet.outputs import without_outputs

OUTPUT_FOLDERS = ("pictures", "results")
_HUGE_PIXELS = 50_000_000
_MAX_NAME_BYTES = 240  # of 255, to leave room for a suffix
# What cameras save beside the kinds that `mimetypes` knows: raw, thermal, panoramic and preview files.
_OTHER_MEDIA = (
    *(".dng", ".raw", ".arw", ".cr2", ".cr3", ".nef", ".orf", ".raf", ".rw2", ".gpr", ".iiq", ".mpo", ".exr"),
    *(".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".jfif", ".rjpg", ".ecw", ".sid"),
    *(".seq", ".csq", ".insv", ".insp", ".360", ".lrv", ".lrf", ".braw", ".r3d"),
)


@dataclass
class Frame:
    """An image, or the `number`-th frame, from 1, of a video. `name` is its file's, unique among the sources.

    `image` is what a picture is drawn on. If that is only an overview, or None, `size` is the frame's own.
    """

    path: Path
    name: str
    image: np.ndarray | None
    number: int | None = None
    of_video: VideoFrame | None = None
    size: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        if self.image is not None and not any(self.size):
            self.size = self.image.shape[1], self.image.shape[0]


def _is_media(path: Path) -> bool:
    suffix = path.suffix.lower()
    kind = mimetypes.guess_type(f"name{suffix}")[0] or ""
    return suffix in _OTHER_MEDIA or suffix in VIDEO_SUFFIXES or kind.startswith(("image/", "video/"))


def _expand(source: str | Path, suffixes: tuple[str, ...]) -> tuple[list[Path], list[Path]]:
    """Return the files of `source` that are to be read, and the other media files in it."""
    if os.path.lexists(source) and not os.path.isdir(source):
        return [Path(os.path.abspath(source))], []  # a file that is named is tried, whatever its suffix
    matches = [source] if os.path.isdir(source) else sorted(glob.glob(str(source), recursive=True))
    if not matches:
        raise AerodetError(f"{source}: no such file or folder")
    files, others = [], []
    for match in (Path(os.path.abspath(each)) for each in matches):
        for path in list_files(match, ("",)) if match.is_dir() else [match]:
            if path.name.lower().endswith(suffixes):
                files.append(path)
            elif _is_media(path):
                others.append(path)
    return files, others


def _count_by_suffix(paths: Sequence[Path]) -> str:
    counts = Counter(path.suffix.lower() for path in set(paths))
    listing = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(counts.items()))
    return f"skipped {counts.total():,} media files of kinds that this command does not read ({listing})"


def _require_apart(source: str | Path, files: Sequence[Path], out: Path) -> None:
    folders = {folder.resolve() for folder in {file.parent for file in files}}
    is_below = any(folder.is_relative_to(out / name) for folder in folders for name in OUTPUT_FOLDERS)
    if is_below or out in folders or str(out) == os.path.realpath(source):
        raise AerodetError(f"{out}: the outputs would land among the files of {source}; choose another --out")


def _shortened(path: Path) -> Path:
    encoded = os.fsencode(path.name)
    if len(encoded) <= _MAX_NAME_BYTES:
        return path
    return path.with_name(f"{encoded[:200].decode(errors='ignore')}_{zlib.crc32(encoded):08x}")


def _output_names(files: Sequence[Path]) -> dict[Path, str]:
    base = Path(os.path.commonpath([file.parent for file in files]))
    names: dict[Path, str] = {}
    used: set[str] = set()
    for file in files:
        stem = file.stem if file.stem.strip(".") else "_"  # "..jpg" must not name a folder
        name = _shortened(file.parent.relative_to(base) / stem).as_posix()
        while name.lower() in used:
            name += f"_{file.suffix[1:]}"
        used.add(name.lower())
        names[file] = name
    return names


def plan(
    sources: Sequence[str | Path], out: Path, videos: bool = True, on_skip: Callable[[str], None] = note
) -> dict[Path, str]:
    """Find the files to read. Earlier outputs of aerodet are never among them.

    Args:
        sources: Files, folders and globs.
        out: The output folder, which must lie apart from those files.
        videos: Whether videos are wanted, or only images.
        on_skip: Called with a line that counts the files left out, for each cause.

    Returns:
        Each file, with a name for its outputs that no other has.
    """
    suffixes = IMAGE_SUFFIXES + VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
    files, skipped, outputs = [], [], set()
    for source in sources:
        found, others = _expand(source, suffixes)
        if not found:
            detail = f"; {_count_by_suffix(others)}" if others else ""
            raise AerodetError(f"{source}: holds no images{' or videos' if videos else ''}{detail}")
        inputs = without_outputs(found)
        _require_apart(source, inputs, out.resolve())
        files += inputs
        skipped += others
        outputs |= set(found) - set(inputs)
    if not files:
        raise AerodetError(f"{sources[0]}: is aerodet's own earlier output, which is never taken as input")
    if unread := sorted(set(skipped) - set(files)):
        on_skip(_count_by_suffix(unread))
    if outputs:
        on_skip(f"skipped {len(outputs):,} files that are aerodet's earlier output, such as {min(outputs)}")
    return _output_names(list(dict.fromkeys(files)))


def is_video(path: Path) -> bool:
    """Return whether `path` is read as a video: by its suffix or, if that is unknown, by its content."""
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES or (suffix not in IMAGE_SUFFIXES and holds_video(path))


def is_huge(path: Path) -> bool:
    """Return whether an image is read by window, or is so large that only one is held at a time."""
    try:
        if is_tiff_file(path):
            with Raster(path) as raster:
                return raster.width * raster.height > LARGE_PIXELS
        return math.prod(image_size(path)) > _HUGE_PIXELS
    except AerodetError:
        return False  # decoding will report it
