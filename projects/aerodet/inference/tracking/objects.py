"""From tracks to objects: which tracks count, and the one class of each. It is decided at the video's end."""

from typing import NamedTuple

import numpy as np

from aerodet.inference.tracking.tracker import Step, Tracker
from aerodet.ops.nms import Found

WEAK_SHARE = 0.4  # of the threshold; boxes that score above it keep a track going
# A track counts if it scores above the threshold in this share of its frames, over some stretch of this length.
_MIN_SHARE, _JUDGED_SECONDS = 0.4, 2.0
_LEAST_FRAMES = 3  # a shorter track is judged as if it had been missed in the rest
_TAIL_SECONDS = 0.25  # after a track's last box, for which its absence counts against it; later, it has gone


class Objects(NamedTuple):
    """The tracked objects in one frame."""

    found: Found
    ids: np.ndarray


def _best_means(tracks: np.ndarray, values: np.ndarray, count: int, window: int, least: int) -> np.ndarray:
    """Each of `count` tracks' highest mean value over `window` frames in a row, of rows in the order of time.

    A shorter track is judged on all of its frames, which are made up to `least` with zeros.
    """
    order = np.argsort(tracks, kind="stable")
    tracks, sums = tracks[order], np.concatenate([[0], values[order].cumsum(dtype=float)])
    lengths = np.bincount(tracks, minlength=count)
    ends, firsts = np.arange(1, len(tracks) + 1), lengths.cumsum() - lengths
    starts = np.maximum(ends - window, firsts[tracks])
    best = np.zeros(count)
    np.maximum.at(best, tracks, sums[ends] - sums[starts])
    return best / lengths.clip(least, window)


class VideoTracks:
    """The tracks of one video: `add` each frame's boxes, then ask for the `objects`.

    Args:
        classes: How many classes the model has.
    """

    def __init__(self, classes: int) -> None:
        self._classes, self._tracker = classes, Tracker(classes)
        self._steps: list[Step] = []
        self._seconds = 0.0

    def add(self, found: Found, motion: np.ndarray | None, seconds: float, frame_size: tuple[int, int]) -> None:
        """Take the next frame. The arguments are those of `Tracker.update`."""
        self._steps.append(self._tracker.update(found, motion, seconds, frame_size))
        self._seconds += seconds

    def _shares_above(self, conf: float) -> np.ndarray:
        """For each track, the share of its frames in view in which it scores above `conf`, at its best."""
        steps, last_found = self._steps, np.zeros(self._tracker.started, int)
        for number, step in enumerate(steps):
            last_found[step.tracks] = number
        rate = len(steps) / self._seconds
        tracks, is_above = [], []
        for number, step in enumerate(steps):
            missed = step.missed[number <= last_found[step.missed] + _TAIL_SECONDS * rate]
            tracks += [step.tracks, missed]
            is_above += [step.found.scores > conf, np.zeros(len(missed), bool)]
        window = max(round(_JUDGED_SECONDS * rate), _LEAST_FRAMES)
        least = min(_LEAST_FRAMES, len(steps))
        return _best_means(np.concatenate(tracks), np.concatenate(is_above), len(last_found), window, least)

    def objects(self, conf: float, wanted: np.ndarray) -> list[Objects]:
        """Return, for each frame, the boxes of the tracks that count, with their tracks' classes; and their ids.

        Args:
            conf: The score that a track must pass in enough of its frames to count.
            wanted: Whether each class is to be kept.

        Returns:
            Ids count from 1, in the order in which the objects appear.
        """
        if not self._steps:
            return []
        votes = np.zeros((self._tracker.started, self._classes), np.float32)
        for step in self._steps:
            votes[step.tracks, step.found.labels] += step.found.scores
        labels = votes.argmax(1)
        counts = (self._shares_above(conf) >= _MIN_SHARE) & wanted[labels]
        ids = counts.cumsum()
        frames = []
        for found, tracks, _ in self._steps:
            rows = counts[tracks]
            frames.append(Objects(found._replace(labels=labels[tracks]).take(rows), ids[tracks[rows]]))
        return frames
