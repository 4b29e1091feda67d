"""How the picture moves from one frame to the next as the camera pans, turns and climbs."""

import cv2
import numpy as np

_LONG_SIDE = 480  # of the grey copy in which the ground is followed
_CORNERS, _CORNER_SPACING = 120, 16
_MIN_AGREEING, _MIN_FOR_PERSPECTIVE = 6, 30  # corners
_KEPT_SHARE = 0.75  # of the corners that were found; with fewer left, new ones are sought
_MAX_ERROR = 1.0  # pixels of the copy, within which a corner moves with the ground
_MAX_ZOOM = 1.5  # between two frames; a fit beyond it is a mistake


def _small_grey(image: np.ndarray) -> np.ndarray:
    """Halving is several times faster than shrinking by any other factor."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    while max(grey.shape) > _LONG_SIDE and min(grey.shape) > 1:
        height, width = grey.shape[0] // 2, grey.shape[1] // 2
        grey = cv2.resize(grey[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return grey


def _fit(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The homography that most pairs of points follow, and which ones do. A few pairs fix only a similarity."""
    if len(before) < _MIN_AGREEING:
        return None
    matrix, agreeing = cv2.findHomography(before, after, cv2.RANSAC, _MAX_ERROR, maxIters=200)
    if matrix is None or agreeing.sum() < _MIN_FOR_PERSPECTIVE:
        matrix, agreeing = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=_MAX_ERROR)
        if matrix is None or agreeing.sum() < max(_MIN_AGREEING, len(before) / 5):
            return None
        matrix = np.vstack([matrix, [0, 0, 1]])
    is_plausible = _MAX_ZOOM**-2 < np.linalg.det(matrix[:2, :2]) < _MAX_ZOOM**2
    return (matrix, agreeing.ravel() > 0) if is_plausible else None


def moved_boxes(boxes: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Return (N, 4) corners after a homography. Each box keeps its shape, and is scaled as its centre's ground is.

    A box that would go beyond the horizon shrinks to nothing.
    """
    points = (boxes[:, :2] + boxes[:, 2:]) / 2 @ motion[:, :2].T + motion[:, 2]
    zoom = np.sqrt((np.linalg.det(motion) / points[:, 2:] ** 3).clip(0))
    centres, half = points[:, :2] / points[:, 2:], (boxes[:, 2:] - boxes[:, :2]) / 2 * zoom
    return np.hstack([centres - half, centres + half])


class CameraMotion:
    """Call it with each BGR frame of a video in turn. It follows corners of the ground by optical flow."""

    def __init__(self) -> None:
        self._grey: np.ndarray | None = None
        self._corners: np.ndarray = np.empty((0, 1, 2), np.float32)
        self._found = 0
        self._last = np.eye(3)  # in the pixels of the grey copy

    def __call__(self, image: np.ndarray) -> np.ndarray | None:
        """Return the 3×3 homography from the last frame's pixels to this one's.

        It is None for the first frame, after a cut, and where the ground has no texture to follow.
        """
        previous, grey = self._grey, _small_grey(image)
        self._grey = grey
        matrix = self._follow(previous, grey) if previous is not None and previous.shape == grey.shape else None
        if matrix is None:
            self._corners, self._last = self._corners[:0], np.eye(3)
            return None
        self._last = matrix
        factor = 2 ** round(np.log2(max(image.shape[:2]) / max(grey.shape)))
        to_frame = np.array([[factor, 0, factor / 2], [0, factor, factor / 2], [0, 0, 1]])
        return to_frame @ matrix @ np.linalg.inv(to_frame)

    def _follow(self, previous: np.ndarray, grey: np.ndarray) -> np.ndarray | None:
        if len(self._corners) <= _KEPT_SHARE * self._found:
            spacing = _CORNER_SPACING * max(grey.shape) / _LONG_SIDE
            corners = cv2.goodFeaturesToTrack(previous, _CORNERS, 0.01, spacing)
            if corners is None:
                return None
            self._corners, self._found = corners, len(corners)
        guess = cv2.perspectiveTransform(self._corners, self._last)
        moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
            previous, grey, self._corners, guess, winSize=(13, 13), maxLevel=3, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        rows = is_found.ravel() > 0
        if (fit := _fit(self._corners[rows], moved[rows])) is None:
            return None
        matrix, agreeing = fit
        self._corners = moved[rows][agreeing]
        return matrix
