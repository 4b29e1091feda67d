"""Finding the files that a label file names, whose paths are often those of another machine."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from aerodet.datasets.formats.folders import subfolders
from aerodet.datasets.formats.names import only_split_named, split_named
from aerodet.errors import AerodetError

_PROBES = 20


class Match(NamedTuple):
    """A file, and the end of its stated path by which it was found."""

    path: Path
    tail: str


def path_parts(stated: str) -> list[str]:
    """Return the names in a path or URL, without drives, and without anything that leads out of a folder."""
    parts = stated.replace("\\", "/").split("/")
    return [part for part in parts if part not in ("", ".", "..") and not part.endswith(":")]


def _last_split(parts: Iterable[str]) -> str | None:
    return next(filter(None, map(only_split_named, reversed(list(parts)))), None)


class Finder:
    """Looks for stated paths. It lists each folder at most once, so keep one only while reading a split."""

    def __init__(self) -> None:
        self._entries: dict[Path, dict[str, str]] = {}

    def _below(self, folder: Path, parts: Sequence[str]) -> Path | None:
        """`folder`/`parts`, in any letter case."""
        for part in parts:
            if folder not in self._entries:
                names = os.listdir(folder) if folder.is_dir() and os.access(folder, os.R_OK) else []
                self._entries[folder] = {name.lower(): name for name in names} | {name: name for name in names}
            name = self._entries[folder].get(part) or self._entries[folder].get(part.lower())
            if name is None:
                return None
            folder = folder / name
        return folder

    def find(self, folder: Path, stated: str) -> Match | None:
        """Return the path as stated, or else the longest end of it that `folder` has.

        A path through one split's folder never matches a file in another's, since their names often repeat.
        """
        stated = stated.replace("\\", "/")
        if os.path.exists(path := folder / stated):
            return Match(path, "/".join(path_parts(stated)))
        # Label Studio names a file by a URL, such as /data/local-files/?d=flight/a%20b.jpg.
        as_url = unquote(stated.rpartition("?d=")[2].partition("?")[0])
        for parts in map(path_parts, dict.fromkeys([stated, as_url])):
            split = _last_split(parts[:-1])
            for start in range(len(parts)):
                found = self._below(folder, parts[start:])
                if found and (not split or _last_split([*folder.parts[-2:], *parts[start:-1]]) in (None, split)):
                    return Match(found, "/".join(parts[start:]))
        return None

    def image_folder(self, source: Path, root: Path, files: Sequence[str], split: str | None) -> Path:
        """Return the one folder, up to two below `root`, with the `files` that `source` names for `split`."""
        near = [root, *subfolders(root)]
        near += [inner for folder in near[1:] for inner in subfolders(folder)]
        probes = files[:: max(len(files) // _PROBES, 1)]
        matches = {
            folder: [match for name in probes if (match := self.find(folder, name))]
            for folder in dict.fromkeys([source.parent, *near])
        }
        fits = {folder: (len(found), sum(len(m.tail) for m in found)) for folder, found in matches.items()}
        best = max(fits.values())
        if not best[0]:
            raise AerodetError(f"{source}: cannot find its images, such as {files[0]}, in or below {root}")
        by_files: dict[tuple[str, ...], Path] = {}  # links and `..` give several ways to the same files
        for folder in (folder for folder, fit in fits.items() if fit == best):
            by_files.setdefault(tuple(os.path.realpath(match.path) for match in matches[folder]), folder)
        holders = list(by_files.values())
        if len(holders) > 1:  # equal file names in several splits
            named = [f for f in holders if split and split in map(split_named, f.parts[len(root.parts) :])]
            holders = named or [folder for folder in holders if folder == source.parent] or holders
        if len(holders) > 1:
            raise AerodetError(
                f"{source}: its images could be those in {holders[0]} or in {holders[1]}; keep one of them"
            )
        return holders[0]
