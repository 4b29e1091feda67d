"""Deep and float values become 8 bits by one straight line, shared by all of an image's bands.

A `Range` is the pair of values that become black and white.
"""

import math

import numpy as np

from aerodet.media.notices import warn_once
from aerodet.media.pixels import PixelRules

Range = tuple[float, float]

PAD_VALUE = 114  # the grey that stands for nothing: padding, and pixels with no value
_SAMPLED_PIXELS = 1 << 17
_CORE_PERCENTILES = (1, 99)
_MAX_GAP, _MAX_TAIL = 0.25, 2.0  # as multiples of the core's width
_FEW_LEVELS = 16
_PIXELS_AT_ONCE = 1 << 18


def sampling_step(width: int, height: int) -> int:
    """Return the distance between the rows, and between the columns, that an image's range is found from."""
    return math.ceil(math.sqrt(width * height / _SAMPLED_PIXELS))


def is_stretched(dtype: np.dtype, rules: PixelRules) -> bool:
    """Return whether an image of `dtype` is stretched. 8-bit ones are not: a range in degrees would blank them."""
    if dtype == np.uint8 and rules.range:
        warn_once("pixel_range", "pixel_range is for deep and float images; 8-bit images are used as they are")
    return dtype != np.uint8


def missing_pixels(values: np.ndarray, nodata: float | None = None) -> np.ndarray:
    """Return which pixels of the (H, W, bands) `values` hold `nodata` in every band, or NaN or infinity in any."""
    bands = np.moveaxis(values, -1, 0)
    missing = np.full(values.shape[:2], nodata is not None)
    if nodata is not None:
        for band in bands:
            missing &= band == nodata
    if values.dtype.kind == "f":
        for band in bands:
            missing |= ~np.isfinite(band)
    return missing


def _widened_range(levels: np.ndarray) -> Range | None:
    """The range that undoes it, if the sorted `levels` are an 8-bit picture's, scaled to a wider type."""
    whites = [1.0, 65535.0]
    if levels[-1] - levels[0] >= 128:  # a few small whole numbers are rather degrees, or a dark exposure
        whites.append(255.0)
    for white in whites:
        if levels[0] >= 0 and levels[-1] <= white:
            scaled = levels * (255 / white)
            if np.abs(scaled - scaled.round()).max() < 1e-3:
                return 0.0, white
    return None


def _tail_length(distances: np.ndarray, core_width: float) -> float:
    """How far values continue beyond the core without a gap, given their sorted distances from it."""
    reached = np.concatenate([[0.0], distances])
    gaps = np.flatnonzero(np.diff(reached) > _MAX_GAP * core_width)
    last = gaps[0] if len(gaps) else -1
    return min(float(reached[last]), _MAX_TAIL * core_width)


def used_range(sample: np.ndarray) -> Range:
    """The range that an image uses.

    It starts as the core that holds 98% of the values, and grows over the tails that join it. Small bright
    objects so keep their shading, while hot pixels and fill values, which lie beyond a gap, are left out.

    Args:
        sample: Finite values of the image's valid pixels, in any shape.

    Returns:
        The values that become black and white.
    """
    if not sample.any():
        return 0.0, 1.0
    levels, counts = np.unique(sample, return_counts=True)
    levels = levels.astype(np.float64)
    if widened := _widened_range(levels):
        return widened
    if len(levels) == 1:
        margin = abs(float(levels[0])) / 256
        return float(levels[0]) - margin, float(levels[0]) + margin
    if len(levels) <= _FEW_LEVELS:
        return float(levels[0]), float(levels[-1])
    # The extremes and the commonest value have no say in the core: undeclared fill may cover most of the image.
    counts[[0, -1, int(counts.argmax())]] = 0
    ranks = np.cumsum(counts)
    low, high = levels[np.searchsorted(ranks, ranks[-1] * np.array(_CORE_PERCENTILES) / 100)].tolist()
    if low == high:
        return float(levels[0]), float(levels[-1])
    below = _tail_length(low - levels[levels < low][::-1], high - low)
    above = _tail_length(levels[levels > high] - high, high - low)
    return low - below, high + above


def stretched(values: np.ndarray, value_range: Range, missing: np.ndarray) -> np.ndarray:
    """Return `values` as uint8. Those beyond `value_range` are clipped, and the `missing` pixels become grey."""
    low, high = value_range
    result = np.empty(values.shape, np.uint8)
    exact_type = np.result_type(values.dtype, np.float32)
    rows = max(_PIXELS_AT_ONCE // values.shape[1], 1)
    with np.errstate(over="ignore", invalid="ignore"):  # from NaN, and from fill values near the type's limit
        for top in range(0, len(values), rows):
            part = np.subtract(values[top : top + rows], low, dtype=exact_type)
            part *= 255 / (high - low)
            result[top : top + rows] = np.rint(part.clip(0, 255, out=part), out=part)
    if missing.any():
        result[missing] = PAD_VALUE
    return result
