"""(N, 4) NumPy boxes between corners (x1, y1, x2, y2) and corner with size (x, y, w, h)."""

import numpy as np


def to_sized(corners: np.ndarray) -> np.ndarray:
    """Return (N, 4) boxes of x1, y1, x2, y2 as x, y, width, height."""
    return np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def to_corners(sized: np.ndarray) -> np.ndarray:
    """Return (N, 4) boxes of x, y, width, height as x1, y1, x2, y2."""
    return np.column_stack([sized[:, :2], sized[:, :2] + sized[:, 2:]])
