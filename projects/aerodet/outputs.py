"""The one rule for what a command may replace.

A file that aerodet did not write, or that has been edited since, is never replaced or removed. The same command
run again replaces its own earlier output, whole. Any other clash is refused before work starts, unless
`--overwrite` is given, which removes only aerodet's earlier output.

A command claims its folder or its files, and then writes through `aerodet.files` as usual:

    add_overwrite_argument(parser)
    ...
    job = Job.of("detect", args)
    with claim_folder(args.out, job, ["results.csv", "pictures/a.jpg"]):
        write_text(args.out / "results.csv", text)

    with claim_files([xml, bin], job), writing(xml, bin):  # `writing` is for what bypasses `aerodet.files`
        library.save(xml)

    with claim_folder(work_dir, job, ["last.pth", "scores.json"], resume=True, unrecorded=["last.pth"]):
        ...  # a long run, which keeps its earlier files and rewrites them as it goes

Earlier output is removed only when the first new file is whole, so a command that fails early loses nothing.
"""

import argparse
import glob
import hashlib
import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aerodet.errors import AerodetError
from aerodet.files import guard_for, guarding, remove_partial_files
from aerodet.output_log import OutputLog, fingerprint, read_logs

# These say where and how a job runs, not which job it is.
_INCIDENTAL = ("command", "out", "work_dir", "submission", "overwrite", "resume", "device", "local_rank")


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--overwrite`, which `Job.of` reads."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="remove aerodet's earlier output if it is in the way; your own files are never replaced",
    )


@dataclass(frozen=True)
class Job:
    """A command with its arguments. Two jobs are the same if both agree, however their paths are spelt.

    Args:
        command: Its name, such as "detect" or "data show".
        arguments: The values that tell it from another run of that command.
        overwrite: Whether it may remove another job's output.
        dataset: Whether it writes a data set, whose images `without_outputs` lets other commands read.
    """

    command: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    overwrite: bool = False
    dataset: bool = False

    @classmethod
    def of(cls, command: str, args: argparse.Namespace, dataset: bool = False) -> "Job":
        """Return the job that parsed command-line arguments describe."""
        arguments = {
            key: value for key, value in vars(args).items() if key not in _INCIDENTAL and not callable(value)
        }
        return cls(command, arguments, args.overwrite, dataset)

    def digest(self) -> str:
        """Return a name for the job that gives away none of its paths."""
        arguments = {key: _canonical(value) for key, value in self.arguments.items() if value is not None}
        text = json.dumps([self.command, arguments], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def _canonical(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, Path) or (isinstance(value, str) and (os.path.exists(value) or glob.has_magic(value))):
        return os.path.realpath(value)
    return value


def _files_at(path: Path) -> list[Path]:
    """Return `path` if it is a file or a link, and the visible files below it if it is a folder."""
    if os.path.isdir(path) and not os.path.islink(path):
        return [file for child in sorted(path.iterdir()) if child.name[0] != "." for file in _files_at(child)]
    return [path] if os.path.lexists(path) else []


class _Claim:
    """A job's hold on a folder, or on some files in it. `files.atomic_path` consults it at every write."""

    def __init__(self, folder: Path, job: Job, planned: Iterable[str | Path], whole_folder: bool) -> None:
        self.folder, self.job, self.whole_folder = Path(os.path.abspath(folder)), job, whole_folder
        self.planned = {self.folder / name for name in planned}
        kind = "folder" if whole_folder else "files"
        self.log = OutputLog(self.folder, f"{kind}-{job.digest()}", job.command, job.dataset)
        self.logs = read_logs(self.folder)
        self.replaceable: dict[Path, set[str]] = {}  # with the fingerprints that show each to be unedited
        self.earlier: list[tuple[OutputLog, set[Path]]] = []  # what goes when the first new file is whole
        self.lock = threading.Lock()

    def prepare(self, resume: bool, unrecorded: Iterable[str | Path], inputs: Iterable[str | Path]) -> None:
        """Sort the folder's files into those to keep and those to replace, or refuse."""
        parents = {self.folder, *(path.parent for path in self.planned)}
        if blocked := [path for parent in parents for path in (parent, *parent.parents) if os.path.isfile(path)]:
            raise AerodetError(f"{blocked[0]}: is a file, but the output needs a folder there")
        in_the_way = {file for path in self.planned for file in _files_at(path)}
        inherited = {}
        if not any(log.command == self.job.command for log in self.logs):
            found = (file for name in unrecorded for file in _files_at(self.folder / name))
            inherited = {file: fingerprint(file) for file in found}
        written = {path for log in self.logs for path in in_the_way if log.holds(path)}
        if foreign := sorted(in_the_way - written - inherited.keys()):
            raise _not_ours(foreign)

        for log in self.logs:
            same_command = log.command == self.job.command
            if resume and same_command:
                self._allow(log, log.files)
                continue
            own = log.name == self.log.name
            # Two runs of one command would mix in a folder even where their files have different names.
            whole_run = same_command and self.whole_folder and log.name.startswith("folder-")
            rivals = log.files if whole_run else in_the_way
            if clashes := sorted(path for path in rivals if log.holds(path)):
                if not own and not self.job.overwrite:
                    raise self._other_job(clashes[0], f"another `aerodet {log.command}`")
                going = set(log.files if whole_run else clashes)
                self.earlier.append((log, going))
                self._allow(log, going)
        if inherited and not resume and not self.job.overwrite:
            raise self._other_job(min(inherited), "an earlier run")

        self._refuse_to_remove(inputs)
        for path, mark in inherited.items():
            self.log.add(path, mark)
        self._allow(self.log, inherited)
        if inherited and not resume:
            self.earlier.append((self.log, set(inherited)))
        for parent in parents:
            remove_partial_files(parent, self.planned)

    def _allow(self, log: OutputLog, paths: Iterable[Path]) -> None:
        for path in paths:
            self.replaceable.setdefault(path, set()).update(log.files[path])

    def _other_job(self, path: Path, whose: str) -> AerodetError:
        return AerodetError(
            f"{path}: is the output of {whose}. Write somewhere else, or pass --overwrite to remove that output."
        )

    def _refuse_to_remove(self, inputs: Iterable[str | Path]) -> None:
        going = {os.path.realpath(path) for _, paths in self.earlier for path in paths}
        if going and (both := [path for path in inputs if os.path.realpath(path) in going]):
            raise AerodetError(f"{both[0]}: is an input, and would be removed as earlier output. Write elsewhere.")

    def closeness(self, path: Path) -> int:
        """Return 0 if `path` is outside the claim, and otherwise more the more exactly the claim names it."""
        if path in self.planned:
            return len(path.parts)
        if not self.whole_folder or not path.is_relative_to(self.folder):
            return 0
        hidden = any(part.startswith(".") for part in path.relative_to(self.folder).parts[:-1])
        return 0 if hidden else len(self.folder.parts)  # caches and scratch folders are no output

    def check(self, path: Path) -> None:
        """Refuse if something is at `path` that this job may not replace."""
        if os.path.lexists(path) and fingerprint(path) not in self.replaceable.get(path, ()):
            raise _not_ours([path])

    def record(self, path: Path, content: Path, durable: bool = False) -> None:
        """Note that `path` is about to hold what `content` holds."""
        mark = fingerprint(content)
        with self.lock:
            self.remove_earlier(sparing={path})
            self.log.add(path, mark, durable)
            self.replaceable.setdefault(path, set()).add(mark)

    def remove_earlier(self, sparing: set[Path]) -> None:
        """Remove the output that this job replaces, except for the files that are being written over."""
        while self.earlier:
            log, paths = self.earlier.pop()
            removed = paths - sparing
            for path in removed:
                if log.holds(path):
                    path.unlink()
            if log.name == self.log.name:
                log.forget(removed)
            else:
                for path in filter(log.holds, paths & sparing):  # they stay on record until they are replaced
                    self.log.add(path, fingerprint(path))
                log.forget(paths)
            for parent in sorted({parent for path in removed for parent in path.parents}, reverse=True):
                if self.folder in parent.parents:
                    with suppress(OSError):  # it is not empty
                        parent.rmdir()


def _not_ours(paths: list[Path]) -> AerodetError:
    more = f" (and {len(paths) - 1:,} more)" if len(paths) > 1 else ""
    return AerodetError(
        f"{paths[0]}{more}: would be replaced, but aerodet has no record of writing it as it is now. "
        "Move it, or write somewhere else."
    )


@contextmanager
def _held(
    claim: _Claim, resume: bool, unrecorded: Iterable[str | Path], inputs: Iterable[str | Path]
) -> Iterator[None]:
    claim.prepare(resume, unrecorded, inputs)
    with guarding(claim):
        yield


def claim_folder(
    folder: Path,
    job: Job,
    planned: Iterable[str | Path] = (),
    *,
    inputs: Iterable[str | Path] = (),
    resume: bool = False,
    unrecorded: Iterable[str | Path] = (),
) -> AbstractContextManager[None]:
    """Return a context within which every write below `folder` follows the rule. Entering it refuses a clash.

    Claims may nest. A refusal changes nothing on disk. Of several processes, only the one that writes claims.

    Args:
        folder: Where the output goes. It need not exist.
        job: Who writes. Another run of its command in `folder` is a clash, whatever its files are called.
        planned: The files to be written, relative to `folder`; a folder stands for everything in it. A file that
            is left out is just as safe, but its clash is found only when it is written.
        inputs: Files that the job reads, and so must not remove as earlier output.
        resume: Continue whichever run of this command is there: its files stay, and may be rewritten.
        unrecorded: Files or folders that the caller has recognised as written by this command in release 0.2.0,
            which kept no record. They count as an earlier run's, unless the command has a record in `folder`.
    """
    return _held(_Claim(folder, job, planned, whole_folder=True), resume, unrecorded, inputs)


@contextmanager
def claim_files(paths: Iterable[Path], job: Job, *, inputs: Iterable[str | Path] = ()) -> Iterator[None]:
    """Like `claim_folder`, for named files. Other jobs' files beside them are no clash."""
    names: dict[Path, list[str]] = {}
    for path in paths:
        if os.path.isdir(path):
            raise AerodetError(f"{path}: is a folder, but the output needs a file there")
        names.setdefault(path.parent, []).append(path.name)
    sources = list(inputs)
    with ExitStack() as stack:
        for folder, planned in names.items():
            stack.enter_context(_held(_Claim(folder, job, planned, whole_folder=False), False, (), sources))
        yield


@contextmanager
def writing(*paths: Path) -> Iterator[None]:
    """Apply the rule to claimed files or folders that the block writes by other means than `aerodet.files`.

    They are checked before it, and recorded if it succeeds.
    """

    def claimed() -> list[tuple[Path, _Claim]]:
        files = (file for path in paths for file in _files_at(Path(os.path.abspath(path))))
        return [(file, claim) for file in files if isinstance(claim := guard_for(file), _Claim)]

    def stamp(file: Path) -> tuple[int, int]:
        status = file.lstat()
        return status.st_ino, status.st_ctime_ns

    before = {}
    for file, claim in claimed():
        claim.check(file)
        before[file] = stamp(file)
    yield
    written = {file: claim for file, claim in claimed() if stamp(file) != before.get(file)}
    for claim in set(written.values()):
        claim.remove_earlier(sparing=set(written))
    for file, claim in written.items():
        claim.record(file, file)


def without_outputs(files: Iterable[Path]) -> list[Path]:
    """Return `files` less those that any aerodet command wrote, other than as part of a data set."""
    logs_over: dict[Path, list[OutputLog]] = {}

    def logs(folder: Path) -> list[OutputLog]:
        if folder not in logs_over:
            above = logs(folder.parent) if folder.parent != folder else []
            logs_over[folder] = above + [log for log in read_logs(folder) if not log.dataset]
        return logs_over[folder]

    real_folders: dict[Path, Path] = {}
    kept = []
    for file in files:
        if file.parent not in real_folders:
            real_folders[file.parent] = file.parent.resolve()
        folder = real_folders[file.parent]
        if not any(log.holds(folder / file.name) for log in logs(folder)):
            kept.append(file)
    return kept
