"""Text on pictures, in any script. OpenCV draws ASCII, and Pillow the rest from installed fonts.

`scale` is OpenCV's font scale.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_ASCII_FONT = cv2.FONT_HERSHEY_SIMPLEX
_PIXELS_AT_SCALE_1 = 30


class TextSize(NamedTuple):
    width: int
    above: int  # the baseline
    below: int


@lru_cache(maxsize=32)
def _font(path: str, pixels: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, pixels)


@lru_cache(maxsize=1024)
def _rendered(text: str, scale: float) -> tuple[np.ndarray, TextSize]:
    """How much of each pixel the text covers, from 0 to 255."""
    from aerodet.media.fonts import drawable, font_runs  # imports Matplotlib

    pixels = max(round(scale * _PIXELS_AT_SCALE_1), 1)
    runs = [(run, _font(path, pixels)) for run, path in font_runs(drawable(text))]
    boxes = [font.getbbox(run, anchor="ls") for run, font in runs]
    above, below = max(1, *(1 - box[1] for box in boxes)), max(2, *(1 + box[3] for box in boxes))
    widths = [math.ceil(font.getlength(run)) for run, font in runs]
    size = TextSize(sum(widths) + 1, int(above), int(below))
    canvas = Image.new("L", (size.width, size.above + size.below))
    for index, (run, font) in enumerate(runs):
        ImageDraw.Draw(canvas).text((sum(widths[:index]), size.above), run, 255, font, anchor="ls")
    return np.asarray(canvas), size


def text_size(text: str, scale: float) -> TextSize:
    """Return the pixels that `draw_text` takes."""
    if not text.isascii():
        return _rendered(text, scale)[1]
    (width, above), below = cv2.getTextSize(text, _ASCII_FONT, scale, 1)
    return TextSize(width, above, below)


def draw_text(
    picture: np.ndarray, text: str, origin: tuple[int, int], scale: float, colour: Sequence[int]
) -> None:
    """Draw a line on `picture`, with the left end of its baseline at `origin`."""
    if text.isascii():
        cv2.putText(picture, text, origin, _ASCII_FONT, scale, colour, 1, cv2.LINE_AA)
        return
    coverage, size = _rendered(text, scale)
    left, top = origin[0], origin[1] - size.above
    coverage = coverage[max(-top, 0) :, max(-left, 0) :]
    area = picture[max(top, 0) :, max(left, 0) :][: coverage.shape[0], : coverage.shape[1]]
    opacity = coverage[: area.shape[0], : area.shape[1], None] / 255
    area[:] = np.rint(area * (1 - opacity) + np.array(colour) * opacity)
