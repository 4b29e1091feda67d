"""Decoding JPEGs, and noticing damage that the decoder passes over.

A JPEG has no checksum. Given too little data, libjpeg paints the rest grey; given the zeros that an interrupted
copy leaves, it paints stripes. OpenCV reports neither. A sound file costs a few quick looks here, and only a
suspect is looked at closely.
"""

import io
import re
from typing import NamedTuple

import cv2
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

_END_OF_IMAGE = b"\xff\xd9"
_SEQUENTIAL_FRAMES, _HUFFMAN_TABLES, _START_OF_SCAN = (0xC0, 0xC1), 0xC4, 0xDA
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_MARKER_IN_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # any but a restart marker
_BLANK_RUN = 256  # half a disk sector
_ZEROS, _ONES = bytes(_BLANK_RUN), b"\xff" * _BLANK_RUN
_OTHER_DATA = bytes(range(85, 213))
_UNDECODED_GREY = 128
_READ_MODES = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}


class _Layout(NamedTuple):
    scan_start: int
    single_scan: bool
    zeros_can_be_flat: bool  # whether the file's own codes may spell an even area as a run of zeros


def _layout(data: bytes) -> _Layout | None:
    """Walk the segments that come before the compressed pixels."""
    position, components = 2, 0
    first_ac_symbols: list[bytes] = []
    while segment := _SEGMENT.search(data, position):
        kind = segment[1][0]
        position = segment.start(2) + int.from_bytes(segment[2], "big")
        body = data[segment.end() : position]
        if kind in _SEQUENTIAL_FRAMES:
            components = int.from_bytes(body[5:6], "big")
        elif kind == _HUFFMAN_TABLES:
            while body:  # each table is its class and number, 16 counts of codes, and their symbols
                if body[0] >> 4:
                    first_ac_symbols.append(body[17:18])
                body = body[17 + sum(body[1:17]) :]
        elif kind == _START_OF_SCAN:
            single_scan = body[:1] == bytes([components])
            # A table's first code is all zeros, and symbol 0 ends a block.
            return _Layout(position, single_scan, not single_scan or set(first_ac_symbols) == {b"\0"})
    return None


def _decode(data: bytes, shrink: int = 1) -> np.ndarray | None:
    return cv2.imdecode(np.frombuffer(data, np.uint8), _READ_MODES[shrink] | cv2.IMREAD_IGNORE_ORIENTATION)


def _ends_in_grey(image: np.ndarray | None) -> bool:
    return image is not None and bool((image[-1, -2:] == _UNDECODED_GREY).all())


def _has_blank_run(data: bytes, layout: _Layout) -> bool:
    """Blank runs are harmless after the end of the image, where cameras append previews and padding."""
    # Every run holds one of these spaced words, and looking at them alone is many times quicker than a search.
    words = np.frombuffer(data, np.uint64, len(data) // 8)[layout.scan_start // 8 :: _BLANK_RUN // 16]
    if words.all() and (~words).all():
        return False
    for run in (_ONES,) if layout.zeros_can_be_flat else (_ONES, _ZEROS):
        found = data.find(run, layout.scan_start)
        if found >= 0 and data.find(_END_OF_IMAGE, layout.scan_start, found) < 0:
            return True
    return False


def _thumbnail(data: bytes) -> bytes:
    """At an eighth of the size, by Pillow, since OpenCV would print libjpeg's complaints."""
    with JpegImageFile(io.BytesIO(data)) as image:
        image.draft(None, (1, 1))
        return image.tobytes()


def _is_whole(content: bytes) -> bool:
    """A whole picture does not depend on what follows its data."""
    try:
        return _thumbnail(content + _END_OF_IMAGE) == _thumbnail(content + _OTHER_DATA + _END_OF_IMAGE)
    except (OSError, SyntaxError):
        return False


def _decode_suspect(data: bytes, layout: _Layout) -> np.ndarray | None:
    """The pixels of a single scan, if it only lacks its end marker, is padded, or really ends in grey."""
    marker = _MARKER_IN_SCAN.search(data, layout.scan_start)
    if marker and marker[0] != _END_OF_IMAGE:
        return None
    if marker and layout.zeros_can_be_flat:
        content = data[: marker.start()].rstrip(b"\xff")
    else:
        padded = data[: marker.start()] if marker else data
        content = padded.rstrip(b"\x00\xff")
        # The picture's last few bytes may look like padding.
        content = padded[: len(content) + 4].rstrip(b"\xff")
    if _has_blank_run(content, layout) or not _is_whole(content):
        return None
    image = _decode(content + _END_OF_IMAGE)
    # Data that stops at a restart marker seems whole, so grey is believed only where the file ends properly.
    ends_properly = data.startswith(_END_OF_IMAGE, len(content))
    return None if _ends_in_grey(image) and not ends_properly else image


def decode_jpeg(data: bytes, shrink: int = 1) -> np.ndarray | None:
    """Return the stored pixels of the JPEG file `data` as 8-bit BGR, or None if it is damaged.

    With a `shrink` of 2 or 4, the sides may be that many times shorter, which saves much of the decoding.
    """
    layout = _layout(data)
    if layout is None:
        return None
    if data.rfind(_END_OF_IMAGE, layout.scan_start) >= 0 and not _has_blank_run(data, layout):
        image = _decode(data, shrink)
        if not (layout.single_scan and _ends_in_grey(image)):
            return image
    return _decode_suspect(data, layout) if layout.single_scan else None
