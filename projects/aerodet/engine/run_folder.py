"""A folder belongs to one run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from aerodet.engine.ranks import on_main_rank
from aerodet.errors import AerodetError
from aerodet.files import remove_partial_files

LAST, BEST = "last.pth", "best.pth"


def latest_checkpoint(folder: Path) -> str | None:
    return str(folder / LAST) if (folder / LAST).is_file() else None


def default_folder(name: str, resume: bool) -> Path:
    """The first unused of `work_dirs/NAME`, `NAME_2` and so on; to resume, the one saved to last."""
    base = Path("work_dirs")
    if resume:
        runs = [base / name, *(p for p in base.glob("*_*") if p.name.removeprefix(f"{name}_").isdigit())]
        started = [(max(p.stat().st_mtime_ns for p in [run, *run.iterdir()]), run) for run in runs if run.is_dir()]
        return max(started)[1] if started else base / name
    for number in count(1):
        folder = base / (name if number == 1 else f"{name}_{number}")
        if not any(folder.glob("*.pth")) and not _in_use(folder):
            break
    return folder


def _in_use(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    try:
        with FileLock(folder / ".lock", timeout=0):
            return False
    except Timeout:
        return True


def _refusal(folder: Path, resume: bool, source: str | None) -> str | None:
    if not any(folder.glob("*.pth")):
        return None
    if not resume:
        return f"{folder}: holds an earlier run. Continue it with --resume, or choose another --work-dir."
    if source is None and latest_checkpoint(folder) is None:
        return f"{folder}: holds checkpoints but no {LAST}. Name one after --resume."
    if source is not None and Path(source).resolve().parent != folder.resolve():
        return f"{folder}: holds another run than {source}. Choose another --work-dir."
    return None


@contextmanager
def claim(folder: Path, resume: bool, source: str | None) -> Iterator[None]:
    """Hold `folder` for training, unless that would overwrite another run. All ranks raise together."""
    with ExitStack() as stack:
        with on_main_rank() as main:
            if main:
                try:
                    stack.enter_context(FileLock(folder / ".lock", timeout=0))
                except Timeout:
                    raise AerodetError(
                        f"{folder}: another run is training here. Choose another --work-dir."
                    ) from None
                remove_partial_files(folder)
                if refusal := _refusal(folder, resume, source):
                    raise AerodetError(refusal)
        yield
