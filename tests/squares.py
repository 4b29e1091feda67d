"""A stand-in for a network, whose right answers are known: it finds patches of pure red and pure blue."""

from dataclasses import dataclass

import cv2
import numpy as np

from aerodet.spec.model import ModelSpec


@dataclass
class SquaresRuntime:
    """A red patch scores 0.9, and 0.3 as blue too. A blue one scores 0.6."""

    info: ModelSpec
    pixels_per_batch: int = 1 << 20

    def __call__(self, images, conf):
        return [self._candidates(image) for image in images]

    def _candidates(self, image):
        boxes, scores = [], []
        for low, high, score in (((0, 0, 190), (90, 90, 255), (0.9, 0.3)), ((190, 0, 0), (255, 90, 90), (0, 0.6))):
            for contour in cv2.findContours(cv2.inRange(image, low, high), cv2.RETR_LIST, 1)[0]:
                x, y, w, h = cv2.boundingRect(contour)
                boxes.append((x, y, x + w, y + h))
                scores.append(score)
        return np.array(boxes, np.float32).reshape(-1, 4), np.array(scores, np.float32).reshape(-1, 2)


def squares_runtime(**info):
    return SquaresRuntime(ModelSpec(["red", "blue"], **{"size": 320, **info}))


def use_runtime(monkeypatch, runtime):
    """Have every `Detector` run `runtime`, whatever file it is given."""
    monkeypatch.setattr("aerodet.inference.detector.load_runtime", lambda *_: runtime)


def textured_ground(width, height):
    coarse = np.random.default_rng(0).integers(40, 200, (height // 8, width // 8), np.uint8)
    return cv2.cvtColor(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), cv2.COLOR_GRAY2BGR)
