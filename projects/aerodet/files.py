"""Reading text and writing files whole."""

import glob
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from aerodet.errors import AerodetError


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In and below `folder`, in order, without hidden files and folders. `suffixes` are in lower case."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        base = Path(parent)
        found += [base / name for name in sorted(names) if name.lower().endswith(suffixes) and name[0] != "."]
    return found


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise AerodetError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise AerodetError(f"{path}: {error.strerror}") from None


def read_json(path: Path, schema: Any = Any) -> Any:
    """`schema` is a type for msgspec to check the content against."""
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8), type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise AerodetError(f"{path}: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AerodetError(f"{path}: not valid UTF-8 JSON: {error}") from None
    except OSError as error:
        raise AerodetError(f"{path}: {error.strerror}") from None


def output_folder(chosen: Path | None, default: Path, data: str | Path | None, flag: str) -> Path:
    """`chosen`, or else `default`; never the data folder, and never inside it by default."""
    folder = chosen or default
    if data is not None:
        here, there = folder.resolve(), Path(str(data)).expanduser().resolve()
        if here == there or (not chosen and here.is_relative_to(there)):
            raise AerodetError(f"{folder}: would write into the data folder {data}; choose another with {flag}")
    return folder


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A hidden name to write to. `path` keeps its old content until the new one is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """`durable` makes the file survive a power cut too."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file
        if durable:
            file.flush()
            os.fsync(file.fileno())


def remove_partial_files(folder: Path) -> None:
    """Delete what `atomic_write` left in a process that was killed."""
    for name in glob.glob(".*.partial.*", root_dir=folder):
        (folder / name).unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8"))


def spreadsheet_text(cell: str) -> str:
    """Spreadsheets would run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
