"""What users may fix about how an image becomes 8-bit colour."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from aerodet.errors import AerodetError


class PixelRules(NamedTuple):
    """What the user has fixed. Whatever is None follows from each image."""

    range: tuple[float, float] | None = None  # the values that become black and white
    bands: tuple[int, ...] | None = None  # of red, green and blue, or of grey, counted from 1


AUTOMATIC = PixelRules()


def _is_list_of(values: Any, kind: type, lengths: tuple[int, ...]) -> bool:
    is_list = isinstance(values, (list, tuple)) or (isinstance(values, np.ndarray) and values.ndim == 1)
    return (
        is_list
        and len(values) in lengths
        and all(isinstance(value, kind) and not isinstance(value, bool) for value in values)
    )


def pixel_rules(pixel_range: Any = None, bands: Any = None) -> PixelRules:
    """Check a user's settings, from flags, a config or JSON.

    Args:
        pixel_range: The two values that become black and white, or None to find them in each image.
        bands: The numbers, from 1, of the red, green and blue bands or of one grey band; or None.

    Returns:
        The same settings as tuples of plain numbers.
    """
    if pixel_range is not None:
        if not _is_list_of(pixel_range, Real, (2,)) or not -math.inf < pixel_range[0] < pixel_range[1] < math.inf:
            raise AerodetError(f"pixel_range must be two finite numbers, the lower first, not {pixel_range!r}")
        pixel_range = (float(pixel_range[0]), float(pixel_range[1]))
    if bands is not None:
        listed = [bands] if isinstance(bands, Integral) else bands
        if not _is_list_of(listed, Integral, (1, 3)) or min(listed) < 1:
            raise AerodetError(
                f"bands must be three band numbers (red, green, blue) or one (grey), counted from 1, not {bands!r}"
            )
        bands = tuple(int(band) for band in listed)
    return PixelRules(pixel_range, bands)


def require_bands(bands: tuple[int, ...], count: int) -> None:
    """Refuse `bands` that an image with `count` of them does not have."""
    if max(bands) > count:
        asked = " ".join(map(str, bands))
        raise AerodetError(f"`bands` is {asked}, but the image has no band beyond {count}")
