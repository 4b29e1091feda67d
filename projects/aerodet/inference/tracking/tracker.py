"""Linking each frame's boxes to those of earlier frames.

Every track has a constant-velocity Kalman filter on its centre, as in SORT (Bewley et al., 2016). As in BoT-SORT
(Aharon et al., 2022), the camera's motion is applied to the tracks first, so a velocity is the object's own.
Boxes are widened before they are compared, as in C-BIoU (Yang et al., 2023), since tiny ones barely overlap.
All tracks are rows of one table. Lengths are in pixels, and times in seconds.
"""

from typing import NamedTuple

import numpy as np

from aerodet.inference.tracking.camera import moved_boxes
from aerodet.inference.tracking.matching import best_first, overlapping_pairs, paired_iou
from aerodet.ops.nms import Found

# Standard deviations, in units of an object's size.
_BOX_NOISE = 0.12
_FIRST_SPEED = 8.0  # per second
_ACCELERATION = 0.7  # of the change of speed in a second

_MIN_MARGIN, _MAX_MARGIN = 2.0, 1.0  # by which boxes are widened: in pixels, and in units of the object's size
_MIN_IOU = 0.3
_SIZE_GAIN = 0.3  # how far a track's width and height move towards each new box's
_MAX_ZOOM = 2  # in one step; a track that is scaled by more lies at the horizon
_EDGE = 2  # a box this near to the frame's edge may be cut by it
_STILL_SPEED = 0.7  # sizes per second, below which an object that is lost is taken to stand still

# What speaks for a pair beside its overlap: the track's class, its standing, and the box's score.
_CLASS_WEIGHT, _STANDING_WEIGHT, _SCORE_WEIGHT = 0.2, 0.6, 0.5
_FULL_STANDING = 5.0  # the sum of a track's scores from which its standing grows no more

# A track in view waits for a box this many times as long as it has had one, within the bounds.
_PATIENCE, _MIN_WAIT, _MAX_WAIT = 4, 0.2, 10.0
_MAX_AWAY = 20.0  # for which it is remembered out of view, while the error of the camera's motion adds up


class Step(NamedTuple):
    """What the tracker makes of one frame. Tracks are numbered from 0."""

    found: Found  # the detections, with their boxes steadied by their tracks
    tracks: np.ndarray  # of each
    missed: np.ndarray  # the tracks that should be in view but have no box


def _track_type(classes: int) -> np.dtype:
    return np.dtype(
        [
            ("number", int),
            ("centre", float, 2),
            ("sides", float, 2),
            ("velocity", float, 2),
            ("variance", float, 3),  # of the centre, of centre and velocity together, and of the velocity
            ("votes", float, classes),  # the sum of its scores in each class
            ("cut", int, 2),  # where the frame's edge cut its last box: -1 for left or top, 1 for right or bottom
            ("hits", int),
            ("unseen", float),  # the time since its last box
            ("hidden", float),  # as much of that as it should have been in view
        ]
    )


def _corners(centres: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _sizes(tracks: np.ndarray) -> np.ndarray:
    return np.sqrt(tracks["sides"].prod(1))


def _move_with_camera(tracks: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Return the tracks after a homography, less any that it carries beyond the horizon."""
    boxes = moved_boxes(_corners(tracks["centre"], tracks["sides"]), motion)
    sides = boxes[:, 2:] - boxes[:, :2]
    is_sound = ((sides > tracks["sides"] / _MAX_ZOOM) & (sides < tracks["sides"] * _MAX_ZOOM)).all(1)
    tracks["centre"], tracks["sides"] = boxes[:, :2] + sides / 2, sides
    tracks["velocity"] = tracks["velocity"] @ motion[:2, :2].T
    return tracks[is_sound]


def _predict(tracks: np.ndarray, seconds: float) -> None:
    """Kalman's prediction. The noise in a parked car's velocity would carry it away while it is lost."""
    could_be_noise = np.maximum(_STILL_SPEED, 1.5 * np.sqrt(tracks["variance"][:, 2]))
    is_slow = np.hypot(*tracks["velocity"].T) < could_be_noise * _sizes(tracks)
    is_parked = is_slow & (tracks["unseen"] > 0)
    tracks["centre"] += np.where(is_parked[:, None], 0, tracks["velocity"] * seconds)
    centre, both, speed = tracks["variance"].T
    noise = _ACCELERATION**2 * seconds
    tracks["variance"] = np.column_stack(
        [
            centre + 2 * seconds * both + seconds**2 * (speed + noise / 3),
            both + seconds * (speed + noise / 2),
            speed + noise,
        ]
    )


def _correct(tracks: np.ndarray, boxes: np.ndarray) -> None:
    """Kalman's update, of each track by the same row of `boxes`."""
    centre, both, speed = tracks["variance"].T
    gain, speed_gain = centre / (centre + _BOX_NOISE**2), both / (centre + _BOX_NOISE**2)
    surprise = (boxes[:, :2] + boxes[:, 2:]) / 2 - tracks["centre"]
    tracks["centre"] += gain[:, None] * surprise
    tracks["velocity"] += speed_gain[:, None] * surprise
    tracks["variance"] = np.column_stack([centre * (1 - gain), both * (1 - gain), speed - speed_gain * both])
    tracks["sides"] += _SIZE_GAIN * (boxes[:, 2:] - boxes[:, :2] - tracks["sides"])


def _cut_sides(boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] > size - _EDGE).astype(int) - (boxes[:, :2] < _EDGE)


def _take_cut_boxes(tracks: np.ndarray, boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return `boxes` with the parts that the frame's edge cuts off, so that crossing it does not seem a motion.

    The track of an object that is still coming into view grows with it.
    """
    cut, seen = _cut_sides(boxes, size), boxes[:, 2:] - boxes[:, :2]
    growth = np.where(tracks["cut"] != 0, seen - tracks["sides"], 0).clip(0)
    tracks["sides"] += growth
    tracks["centre"] += tracks["cut"] * growth / 2
    tracks["cut"] = cut
    missing = cut * (tracks["sides"] - seen).clip(0)
    return boxes + np.hstack([missing.clip(max=0), missing.clip(0)])


class Tracker:
    """Call `update` with each frame of one video in turn.

    Args:
        classes: How many classes the model has.
    """

    def __init__(self, classes: int) -> None:
        self._tracks: np.ndarray = np.zeros(0, _track_type(classes))
        self.started = 0  # tracks, so far

    def update(self, found: Found, motion: np.ndarray | None, seconds: float, frame_size: tuple[int, int]) -> Step:
        """Return each box with the number of its track, which is new if it continues none.

        Args:
            found: The frame's detections, weak ones too.
            motion: The homography from the last frame to this one, or None if it is not known.
            seconds: The time since the last frame.
            frame_size: Width and height.
        """
        size, boxes = np.array(frame_size), found.boxes.astype(float)
        if motion is not None:
            self._tracks = _move_with_camera(self._tracks, motion)
        tracks = self._tracks
        _predict(tracks, seconds)
        rows, columns = self._match(found, boxes, size)

        matched = tracks[rows]
        _correct(matched, _take_cut_boxes(matched, boxes[columns], size))
        matched["votes"][np.arange(len(rows)), found.labels[columns]] += found.scores[columns]
        matched["hits"] += 1
        matched["unseen"] = matched["hidden"] = 0
        is_missed = (np.abs(tracks["centre"] - size / 2) < (size - tracks["sides"]) / 2).all(1)
        is_missed[rows] = False
        tracks["unseen"] += seconds
        tracks["hidden"] += seconds * (is_missed | (motion is None))
        tracks[rows] = matched

        numbers = np.full(len(boxes), -1)
        numbers[columns] = matched["number"]
        new = self._start(found.take(numbers < 0), size)
        numbers[numbers < 0] = new["number"]
        patience = (_PATIENCE * tracks["hits"] * seconds).clip(_MIN_WAIT, _MAX_WAIT)
        is_alive = (tracks["hidden"] <= np.maximum(patience, seconds)) & (tracks["unseen"] <= _MAX_AWAY)
        self._tracks = np.concatenate([tracks[is_alive], new])
        boxes[columns] = _corners(matched["centre"], matched["sides"]).clip(0, np.tile(size, 2))
        return Step(found._replace(boxes=boxes.astype(np.float32)), numbers, tracks["number"][is_missed])

    def _match(self, found: Found, boxes: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the tracks that continue, and of their boxes."""
        tracks = self._tracks
        doubt = np.sqrt(tracks["variance"][:, 0]).clip(max=_MAX_MARGIN) * _sizes(tracks)
        margins = (_MIN_MARGIN + doubt)[:, None] * [-1, -1, 1, 1]
        expected = _corners(tracks["centre"], tracks["sides"])
        rows, columns = overlapping_pairs(expected + 2 * margins, boxes)
        visible = expected[rows].clip(0, np.tile(size, 2))
        wide = paired_iou(visible + margins[rows], boxes[columns] + margins[rows])
        rows, columns, visible, wide = (each[wide > _MIN_IOU] for each in (rows, columns, visible, wide))
        votes = tracks["votes"][rows]
        same_class = votes[np.arange(len(rows)), found.labels[columns]] / votes.sum(1)
        standing = np.minimum(votes.sum(1) / _FULL_STANDING, 1)
        merit = wide + paired_iou(visible, boxes[columns])
        merit += _CLASS_WEIGHT * same_class + _STANDING_WEIGHT * standing + _SCORE_WEIGHT * found.scores[columns]
        return best_first(rows, columns, merit)

    def _start(self, found: Found, size: np.ndarray) -> np.ndarray:
        new: np.ndarray = np.zeros(len(found.scores), self._tracks.dtype)
        new["number"] = self.started + np.arange(len(new))
        new["centre"] = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
        new["sides"] = found.boxes[:, 2:] - found.boxes[:, :2]
        new["variance"] = _BOX_NOISE**2, 0, _FIRST_SPEED**2
        new["votes"][np.arange(len(new)), found.labels] = found.scores
        new["cut"] = _cut_sides(found.boxes, size)
        new["hits"] = 1
        self.started += len(new)
        return new
