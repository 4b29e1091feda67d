"""Recognising a TIFF, and opening it with GDAL as that one local file and nothing else.

GDAL would also follow URLs, virtual rasters, and overview and mask files, any of which can name other files and
hosts. This module imports rasterio only once a TIFF is opened.
"""

import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from aerodet.errors import AerodetError
from aerodet.media.orientation import ORIENTATION_TAG, Orientation

_CLASSIC, _BIG = (b"II*\0", b"MM\0*"), (b"II+\0", b"MM\0+")
_MAX_TAGS = 4096
_GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": "NO",
    # In bytes. It holds a row of tiles of a striped file, whose every strip spans the whole width.
    "GDAL_CACHEMAX": 320 << 20,
}
_WARNING_FILTERS = threading.Lock()


def is_tiff(file: BinaryIO) -> bool:
    """Return whether a file that was just opened starts as a TIFF does, whatever its name."""
    return file.read(4) in _CLASSIC + _BIG


def tiff_orientation(path: Path) -> Orientation:
    """Return a TIFF's orientation tag. GDAL does not report it, and Pillow cannot open every TIFF."""
    with path.open("rb") as file:
        header = file.read(16)
        order = "<" if header.startswith(b"II") else ">"
        formats = ("8xQ", "Q", "HH8x8s") if header[:4] in _BIG else ("4xI", "H", "HH4x4s")
        start, count, entry = (struct.Struct(order + layout) for layout in formats)
        file.seek(start.unpack_from(header)[0])
        tags = min(count.unpack(file.read(count.size))[0], _MAX_TAGS)
        for tag, kind, value in entry.iter_unpack(file.read(tags * entry.size)):
            if tag == ORIENTATION_TAG:
                is_long = kind == 4
                return Orientation.from_tag(struct.unpack_from(order + ("I" if is_long else "H"), value)[0])
    return Orientation()


@contextmanager
def gdal_access(path: Path) -> Iterator[None]:
    """Every call into GDAL runs inside this, for its options and for errors that name `path`."""
    import rasterio
    from rasterio._err import CPLE_BaseError

    try:
        with rasterio.Env(**_GDAL_OPTIONS):
            yield
    except (rasterio.errors.RasterioError, CPLE_BaseError, struct.error, UnicodeError) as error:
        cause = error.__cause__ or error
        raise AerodetError(f"{path}: cannot decode the TIFF: it is damaged or cut short ({cause})") from None
    except OSError as error:
        raise AerodetError(f"{path}: {error.strerror or error}") from None
    except AerodetError as error:
        raise AerodetError(f"{path}: {error}") from None


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    """Yield a rasterio dataset. Enter this, and use the dataset, inside `gdal_access`."""
    import rasterio

    with path.open("rb") as file:
        if not is_tiff(file):
            raise AerodetError("is not a TIFF")
    with ExitStack() as stack:
        name = str(path.resolve())  # GDAL takes a relative name such as `zip:a.tif` for an instruction
        if not name.isprintable() and os.name == "posix":  # rasterio cannot pass on a name that is not UTF-8
            name = f"/dev/fd/{stack.enter_context(path.open('rb')).fileno()}"
        with _WARNING_FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = rasterio.open(name, driver="GTiff")
        stack.callback(dataset.close)
        if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
            raise AerodetError("its OVERVIEW_FILE tag points to another file; save it again without that tag")
        yield dataset


def sidecar(path: Path, *suffixes: str) -> Path | None:
    """Return the file beside `path` that has its stem and one of `suffixes`, in either letter case."""
    candidates = (path.with_suffix(spelling) for suffix in suffixes for spelling in (suffix, suffix.upper()))
    return next((candidate for candidate in candidates if candidate.is_file()), None)
