"""How an image that is not 8-bit colour becomes that."""

from typing import NamedTuple


class PixelRules(NamedTuple):
    """What the user has fixed. Whatever is None follows from each image."""

    range: tuple[float, float] | None = None  # the values that become black and white
    bands: tuple[int, ...] | None = None  # of red, green and blue, or of grey, counted from 1
