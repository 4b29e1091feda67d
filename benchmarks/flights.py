"""Simulated flights: a camera pans, turns or climbs over one real, labelled frame, in which nothing moves."""

from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

from aerodet.media.images import read_image
from aerodet.media.video import Timing, VideoFrame, VideoWriter

GROUND, VIEW = np.array([1920, 1080]), np.array([1280, 720])
FRAMES, RATE = 90, 30
KINDS = ("pan", "turn", "climb")


def _camera(kind, progress):
    """The point of the ground under the view's centre, the view's angle in degrees, and its zoom."""
    if kind == "pan":  # right along the top, down, and back along the bottom, which passes some objects again
        stops = [0, 0.39, 0.61, 1]
        share = np.array([np.interp(progress, stops, [0, 1, 1, 0]), np.interp(progress, stops, [0, 0, 1, 1])])
        return VIEW / 2 + share * (GROUND - VIEW), 0, 1
    if kind == "turn":
        return GROUND / 2, 60 * progress - 30, 1
    return GROUND / 2, 0, 1.4 * 0.5**progress


def moved(corners, matrix):
    """Boxes of the ground as a view shows them. They keep their shape, since labels do not say how they turn."""
    centres = (corners[:, :2] + corners[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    half = (corners[:, 2:] - corners[:, :2]) / 2 * np.hypot(*matrix[0, :2])
    return np.hstack([centres - half, centres + half])


def in_view(corners):
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    return ((centres >= 0) & (centres < VIEW)).all(1)


@dataclass
class Flight:
    ground: np.ndarray  # the still frame
    objects: np.ndarray  # its labelled boxes, as corners
    views: list  # for each frame of the video, the 2×3 matrix from the ground to the view

    @classmethod
    def over(cls, record, kind):
        image, shake, views = read_image(record.path), np.random.default_rng(0), []
        for progress in np.linspace(0, 1, FRAMES):
            centre, angle, zoom = _camera(kind, progress)
            matrix = cv2.getRotationMatrix2D(tuple(map(float, centre)), angle, zoom)
            matrix[:, 2] += VIEW / 2 - centre + shake.normal(0, 1.5, 2)
            views.append(matrix)
        objects = record.corners()[record.kinds == 0] * np.tile(GROUND / image.shape[1::-1], 2)
        return cls(cv2.resize(image, GROUND, interpolation=cv2.INTER_CUBIC), objects, views)

    def save(self, path):
        timings = [Timing(number, 1, Fraction(1, RATE)) for number in range(FRAMES)]
        with VideoWriter(path, VideoFrame(self.ground[: VIEW[1], : VIEW[0]], timings[0], Fraction(1))) as write:
            for matrix, timing in zip(self.views, timings):
                write(cv2.warpAffine(self.ground, matrix, VIEW, borderValue=(114,) * 3), timing)

    def count_seen(self, corners):
        """How many of these boxes on the ground come into view."""
        return int(np.any([in_view(moved(corners, matrix)) for matrix in self.views], axis=0).sum())

    def score(self, tracks):
        """The id switches, and the labelled boxes that were matched, of (corners, ids) for each frame.

        As in CLEAR MOT, an object keeps its last id while that overlaps it by an IoU of 0.5.
        """
        from scipy.optimize import linear_sum_assignment

        last, switches, matched = np.full(len(self.objects), -1), 0, 0
        for matrix, (corners, ids) in zip(self.views, tracks, strict=True):
            truths = moved(self.objects, matrix)
            seen = np.flatnonzero(in_view(truths))
            truths = truths[seen, None].clip(0, np.tile(VIEW, 2))
            sides = np.minimum(truths[..., 2:], corners[:, 2:]) - np.maximum(truths[..., :2], corners[:, :2])
            shared = sides.clip(0).prod(2)
            areas = (truths[..., 2:] - truths[..., :2]).prod(2) + (corners[:, 2:] - corners[:, :2]).prod(1)
            iou = shared / (areas - shared)
            gain = np.where(iou >= 0.5, iou + 1000 * (last[seen, None] == ids), 0)
            rows, columns = linear_sum_assignment(gain, maximize=True)
            is_match = gain[rows, columns] > 0
            objects, given = seen[rows[is_match]], ids[columns[is_match]]
            switches += int(((last[objects] != given) & (last[objects] >= 0)).sum())
            matched += len(objects)
            last[objects] = given
        return switches, matched
