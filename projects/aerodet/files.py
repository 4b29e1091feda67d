"""Reading text and writing files whole."""

import glob
import os
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import msgspec

from aerodet.errors import AerodetError

MAX_ROUTES = 64  # by which links may lead to one folder; nested links would multiply without end


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files in and below `folder`, in order, without hidden files and folders.

    `suffixes` are in lower case. Links are followed, and a loop of them is refused.
    """
    found = []
    routes = {os.fspath(folder): [folder.resolve()]} if os.path.isdir(folder) else {}  # real folders, top down
    visits: Counter[Path] = Counter()
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        base, route = Path(parent), routes.pop(parent)
        for name in folders:
            child, real = base / name, route[-1] / name
            if child.is_symlink():
                real = child.resolve()
                if any(passed.is_relative_to(real) for passed in route):
                    raise AerodetError(f"{child}: this link leads back to {real}, in a loop; remove it")
            visits[real] += 1
            if visits[real] > MAX_ROUTES:
                raise AerodetError(f"{folder}: links lead to {real} by more than {MAX_ROUTES} routes; remove some")
            routes[os.path.join(parent, name)] = [*route, real]
        found += [base / name for name in sorted(names) if name.lower().endswith(suffixes) and name[0] != "."]
    return found


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, with or without a BOM. An error names the file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise AerodetError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise AerodetError(f"{path}: {error.strerror}") from None


def read_json(path: Path, schema: Any = Any) -> Any:
    """Return the content of a JSON file, which msgspec checks against the type `schema`."""
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8), type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise AerodetError(f"{path}: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AerodetError(f"{path}: not valid UTF-8 JSON: {error}") from None
    except OSError as error:
        raise AerodetError(f"{path}: {error.strerror}") from None


def output_folder(chosen: Path | None, default: Path, data: str | Path | None, flag: str) -> Path:
    """Return the folder `chosen`, or else `default`.

    Args:
        data: The data folder. It is refused as the output, and so is a default that lies inside it.
        flag: The flag that chooses another, for the message.
    """
    folder = chosen or default
    if data is not None:
        here, there = folder.resolve(), Path(str(data)).expanduser().resolve()
        if here == there or (not chosen and here.is_relative_to(there)):
            raise AerodetError(f"{folder}: would write into the data folder {data}; choose another with {flag}")
    return folder


class Guard(Protocol):
    """What `aerodet.outputs` puts over a claimed folder. All paths are absolute."""

    def closeness(self, path: Path) -> int: ...
    def check(self, path: Path) -> None: ...
    def record(self, path: Path, content: Path, durable: bool = False) -> None: ...


_guards: list[Guard] = []


@contextmanager
def guarding(guard: Guard) -> Iterator[None]:
    """Have `guard` check and record the writes that it covers, in all threads."""
    _guards.append(guard)
    try:
        yield
    finally:
        _guards.remove(guard)


def guard_for(path: Path) -> Guard | None:
    """Return the guard that covers the absolute `path` most closely, and of equals the latest."""
    covering = [guard for guard in reversed(_guards) if guard.closeness(path)]
    return max(covering, key=lambda guard: guard.closeness(path), default=None)


def _partial_name(name: str) -> str:
    encoded = os.fsencode(name)
    if len(encoded) > 200:  # file systems allow 255 bytes
        name = f"{zlib.crc32(encoded):08x}{name[-16:]}"
    return f".{os.getpid()}.partial.{name}"


@contextmanager
def atomic_path(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Give a hidden name to write to. `path` keeps its old content until the new one is whole.

    Within a claim of `aerodet.outputs`, a file that is not the job's own is refused, and the new one is recorded.
    `durable` makes that record survive a power cut.
    """
    absolute = Path(os.path.abspath(path))
    guard = guard_for(absolute)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(_partial_name(path.name))
    try:
        yield partial
        if guard:
            guard.check(absolute)
            guard.record(absolute, partial, durable)
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)  # a full disk names no file, and the hidden name means nothing to a user
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Like `atomic_path`, but give an open file. `durable` makes it survive a power cut too."""
    with atomic_path(path, durable=durable) as partial, partial.open("wb") as file:
        yield file
        if durable:
            file.flush()
            os.fsync(file.fileno())


def remove_partial_files(folder: Path, of: Container[Path] | None = None) -> None:
    """Delete what `atomic_path` left in `folder` when a process was killed: of all files, or only `of` these."""
    for name in glob.glob(".[0-9]*.partial.*", root_dir=folder):
        if of is None or folder / name.partition(".partial.")[2] in of:
            (folder / name).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Save `text` as UTF-8, atomically."""
    with atomic_write(path) as file:
        file.write(text.encode("utf-8"))


def printable(name: str) -> str:
    """Return a file's name with any bytes that are not UTF-8 spelt as escapes, so that it can be written out."""
    return name.encode("utf-8", "backslashreplace").decode()


def spreadsheet_text(cell: str) -> str:
    """Return `cell` in a form that a spreadsheet shows as text, where it would run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def plain_text(cell: str) -> str:
    """Return the text that `spreadsheet_text` made `cell` from."""
    return cell[1:] if spreadsheet_text(cell[1:]) == cell else cell
