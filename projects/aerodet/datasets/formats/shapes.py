"""The upright box, as x, y, w, h, around a shape that is not one."""

import math
from collections.abc import Sequence

Box = tuple[float, float, float, float]


def around_points(xs: Sequence[float], ys: Sequence[float]) -> Box:
    """Return the box around the points whose coordinates are `xs` and `ys`. It is NaN if any of them is."""
    if not math.isfinite(sum(xs) + sum(ys)):
        return (math.nan,) * 4
    left, top = min(xs), min(ys)
    return left, top, max(xs) - left, max(ys) - top


def around_turned(centre_x: float, centre_y: float, width: float, height: float, radians: float) -> Box:
    """Return the box around a rectangle that is turned about its centre.

    Which way it is turned makes no difference.
    """
    if not math.isfinite(radians):
        return (math.nan,) * 4
    if min(width, height) > 0:  # else it stays without area, and is reported as that
        # Rounded, so that a quarter turn is exact.
        cos, sin = round(abs(math.cos(radians)), 12), round(abs(math.sin(radians)), 12)
        width, height = width * cos + height * sin, width * sin + height * cos
    return centre_x - width / 2, centre_y - height / 2, width, height


def around_turned_box(box: Box, degrees: float) -> Box:
    """Return the box around an upright `box` that is turned by `degrees`, which is how CVAT saves a turned one."""
    x, y, width, height = box
    return around_turned(x + width / 2, y + height / 2, width, height, math.radians(degrees)) if degrees else box
