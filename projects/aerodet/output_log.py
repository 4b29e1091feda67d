"""The record of which files in a folder aerodet wrote.

Each job has a log in the hidden folder `.aerodet-outputs`, with a line of JSON for every write. A line is added
before its file takes its final name, so the log is right wherever a process is killed. Files are known by their
content, so a folder can be copied or moved.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

LOG_FOLDER = ".aerodet-outputs"


def fingerprint(path: Path) -> str:
    """Return a hash of a file's content or of a link's target; for anything else, the empty string."""
    digest = hashlib.sha256()
    if os.path.islink(path):
        digest.update(b"link to " + os.fsencode(os.readlink(path)))
    elif os.path.isfile(path):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    else:
        return ""
    return digest.hexdigest()[:32]


class OutputLog:
    """The files that the job `name` wrote below `folder`, each with every fingerprint that it has had."""

    def __init__(self, folder: Path, name: str, command: str = "", dataset: bool = False) -> None:
        self.folder, self.name, self.command, self.dataset = folder, name, command, dataset
        self.path = folder / LOG_FOLDER / name
        self.files: dict[Path, set[str]] = {}

    def read(self) -> None:
        """Load the log. A line that was cut short, or that points outside the folder, is passed over."""
        self.files = {}
        for line in self.path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                command, dataset, name, mark = json.loads(line)
                relative = Path(name)
                if mark and not relative.is_absolute() and ".." not in relative.parts:
                    self.command, self.dataset = command, dataset
                    self.files.setdefault(self.folder / relative, set()).add(mark)

    def holds(self, path: Path) -> bool:
        """Return whether the job wrote `path`, and it is still as the job left it."""
        return path in self.files and fingerprint(path) in self.files[path]

    def add(self, path: Path, mark: str, durable: bool = False) -> None:
        """Note that `path` has the fingerprint `mark`. `durable` makes the note survive a power cut."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(self._line(path, mark))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        self.files.setdefault(path, set()).add(mark)

    def forget(self, paths: Iterable[Path]) -> None:
        """Drop `paths`, and whatever else is no longer as the job left it, from the log."""
        with suppress(FileNotFoundError):
            self.read()  # it may have grown
        dropped = set(paths)
        current = {path: fingerprint(path) for path in self.files if path not in dropped}
        self.files = {path: {mark} for path, mark in current.items() if mark in self.files[path]}
        if not self.files:
            self.path.unlink(missing_ok=True)
            return
        partial = self.path.with_name(f".{self.name}")
        partial.write_bytes(b"".join(self._line(path, current[path]) for path in self.files))
        partial.replace(self.path)

    def _line(self, path: Path, mark: str) -> bytes:
        # The line break comes first, to end a line that a killed process left unfinished.
        entry = [self.command, self.dataset, path.relative_to(self.folder).as_posix(), mark]
        return b"\n" + json.dumps(entry).encode()


def read_logs(folder: Path) -> list[OutputLog]:
    """Return the logs of the jobs that wrote in `folder`. Those that cannot be read vouch for nothing."""
    logs = []
    with suppress(OSError):
        for name in sorted(os.listdir(folder / LOG_FOLDER)):
            with suppress(OSError):
                if not name.startswith("."):
                    log = OutputLog(folder, name)
                    log.read()
                    logs.append(log)
    return logs
