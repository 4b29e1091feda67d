"""Recognising an image by its content, whatever its name, labels or file type.

A fingerprint is 8 bytes of a hash of the file, then a 256-bit hash of the picture. The first finds a
copy. The second finds the picture after it was saved again, and is all zeros for one too plain to recognise.
"""

import hashlib
import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Problem, Record, Split
from aerodet.errors import AerodetError

FILE_HASH_BYTES, FINGERPRINT_BYTES = 8, 40
THUMBNAIL_SIDE = 32
SAME_PICTURE_BITS = 7  # saving a photograph again changes fewer, and the next frame of a hovering drone more
_DISTINCT_BITS = 2 * SAME_PICTURE_BITS
_MAX_PIXELS = 80_000_000  # a larger image is known by its file alone
_BLOCK_VALUES = 1 << 24  # of a table of pairs that are held at once

# Checkpoints store fingerprints, so these must never change. NumPy does not promise that of its generators.
_HASHED_SIDE = 64
_NOISE = np.frombuffer(hashlib.shake_128(b"aerodet").digest(4 * _HASHED_SIDE**2), "<u4")
_SHUFFLE, _SIGNS = np.argsort(_NOISE, kind="stable"), np.where(_NOISE % 2, 1.0, -1.0)


class _Content(NamedTuple):
    fingerprint: bytes
    thumbnail: np.ndarray


_known: dict[tuple, _Content] = {}  # by a file's path and version


def _grey_square(record: Record) -> np.ndarray:
    """The upright picture as a small float32 square.

    A JPEG is decoded at a fraction of its size. Other files are reduced alike, to get the same result.
    """
    factor = next((f for f in (8, 4, 2) if min(record.width, record.height) >= f * 5 * _HASHED_SIDE // 2), 1)
    if record.window is None and record.path.suffix.lower() in (".jpg", ".jpeg"):
        image: Image.Image = Image.open(io.BytesIO(record.path.read_bytes()))
        width, height = image.size
        if not image.draft("L", (width // factor, height // factor)):  # another format under this suffix
            image = image.convert("L").reduce(factor)
    else:
        width, height = record.width, record.height
        image = Image.fromarray(cv2.cvtColor(read_record_image(record), cv2.COLOR_BGR2GRAY)).reduce(factor)
    extent = (0, 0, width / factor, height / factor)
    square = image.convert("L").convert("F").resize((_HASHED_SIDE, _HASHED_SIDE), Image.Resampling.BICUBIC, extent)
    return np.asarray(ImageOps.exif_transpose(square))


def _picture_hash(square: np.ndarray) -> bytes:
    """The signs of 256 fixed random projections of the picture's edges, which a shift of a pixel changes."""
    edges = cv2.Laplacian(square, cv2.CV_32F)
    textured = np.median(np.abs(edges)) >= 1
    projections = (edges.ravel()[_SHUFFLE] * _SIGNS).reshape(256, -1).sum(1)
    return np.packbits((projections > 0) & textured).tobytes()


def _read(record: Record) -> _Content:
    digest = hashlib.sha256(repr(record.window).encode())
    with record.path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    square = np.zeros((_HASHED_SIDE, _HASHED_SIDE), np.float32)
    if record.width * record.height <= _MAX_PIXELS:
        with suppress(AerodetError, OSError, ValueError):  # whatever goes on to use the image reports it
            square = _grey_square(record)
    fingerprint = digest.digest()[:FILE_HASH_BYTES] + _picture_hash(square)
    thumbnail = cv2.resize(square, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    return _Content(fingerprint, thumbnail.round().clip(0, 255).astype(np.uint8))


def _contents(records: Sequence[Record]) -> list[_Content]:
    keys = []
    for record in records:
        status = record.path.stat()
        keys.append(
            (record.path.absolute(), record.window, status.st_ctime_ns, status.st_mtime_ns, status.st_size)
        )
    unread = {key: record for key, record in zip(keys, records) if key not in _known}
    with ThreadPoolExecutor(min(max(cv2.getNumberOfCPUs(), 1), 8)) as threads:
        _known.update(zip(unread, threads.map(_read, unread.values())))
    return [_known[key] for key in keys]


def fingerprints(records: Sequence[Record]) -> np.ndarray:
    """Return a row of `FINGERPRINT_BYTES` uint8 values for each of `records`."""
    joined = b"".join(content.fingerprint for content in _contents(records))
    return np.frombuffer(joined, np.uint8).reshape(-1, FINGERPRINT_BYTES)


def thumbnails(records: Sequence[Record]) -> np.ndarray:
    """Return the pictures of `records` in grey, as (N, `THUMBNAIL_SIDE`, `THUMBNAIL_SIDE`) uint8."""
    return np.stack([content.thumbnail for content in _contents(records)])


def file_hashes(prints: np.ndarray) -> np.ndarray:
    """Return the part of each fingerprint that stands for the file's bytes, as one number."""
    return np.ascontiguousarray(prints[:, :FILE_HASH_BYTES]).view("<u8").ravel()


def similar_pairs(first: np.ndarray, second: np.ndarray, least: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, block by block, the rows of `first` and of `second` whose dot product is at least `least`."""
    step = max(_BLOCK_VALUES // max(len(second), 1), 1)
    for start in range(0, len(first), step):
        rows, columns = np.nonzero(first[start : start + step] @ second.T >= least)
        yield rows + start, columns


def _count_within(prints: np.ndarray, others: np.ndarray, bits: int) -> np.ndarray:
    """How many of `others` differ from each of `prints` in at most `bits` bits of the picture's hash."""
    signs = [np.unpackbits(each[:, FILE_HASH_BYTES:], axis=1) * np.float32(2) - 1 for each in (prints, others)]
    counts = np.zeros(len(prints), int)
    for rows, _ in similar_pairs(signs[0], signs[1], signs[0].shape[1] - 2 * bits):
        counts += np.bincount(rows, minlength=len(prints))
    return counts


def is_among(prints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return which of the fingerprints `prints` are those of a `known` image.

    Frames from a camera that stands still look alike without being one image. So where several known images
    resemble a picture, only a copy of the file counts.
    """
    found = np.isin(file_hashes(prints), file_hashes(known))
    known = np.unique(known[known[:, FILE_HASH_BYTES:].any(1)], axis=0)
    rows = np.flatnonzero(~found & prints[:, FILE_HASH_BYTES:].any(1))
    rows = rows[_count_within(prints[rows], known, SAME_PICTURE_BITS) > 0]
    found[rows[_count_within(prints[rows], known, _DISTINCT_BITS) == 1]] = True
    return found


def shared_images(splits: dict[str, Split]) -> list[Problem]:
    """Return an error for each image that is in two of `splits`, which are given by name."""
    names = sorted(splits, key=lambda name: not name.startswith("train"))
    prints = {name: fingerprints(splits[name].records) for name in names}
    problems = []
    for place, name in enumerate(names):
        for earlier in names[:place]:
            if earlier == "trainval" and name in ("train", "val"):  # it is their union by definition
                continue
            cause = f"image shared by the {earlier} and {name} splits"
            for row in np.flatnonzero(is_among(prints[name], prints[earlier])):
                problems.append(Problem(splits[name].records[row].path, None, cause, error=True))
    return problems
