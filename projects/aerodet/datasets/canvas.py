"""A training sample in the making: images drawn on a square, with the boxes that show."""

import cv2
import numpy as np
from mmdet.structures.bbox import HorizontalBoxes

from aerodet.datasets.cache import ImageCache
from aerodet.datasets.records import Kind
from aerodet.media.images import PAD_VALUE


class Canvas:
    """An object is a target if its sides exceed `min_side` pixels and more than the share `min_visible` shows.

    With `keep_ignored`, whatever else is labelled and shows is handed on with its ignore flag set.
    """

    def __init__(self, size: int, min_side: float, min_visible: float, keep_ignored: bool) -> None:
        self.size, self.min_side, self.min_visible, self.keep_ignored = size, min_side, min_visible, keep_ignored
        self.pixels: np.ndarray = np.full((size, size, 3), PAD_VALUE, np.uint8)
        self.rows: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def draw(self, cache: ImageCache, index: int, origin: np.ndarray, zoom: float, window: np.ndarray) -> None:
        """One image with its upper left corner at `origin`, as far as it lies in `window` (x1, y1, x2, y2)."""
        record = cache.records[index]
        extent = np.array(cache.shapes[index][1::-1]) * zoom
        low, high = window[[0, 1, 0, 1]], window[[2, 3, 2, 3]]
        left, top, right, bottom = np.concatenate([origin, origin + extent]).round().clip(low, high).astype(int)
        if right > left and bottom > top:
            # The part of the image that shows, with a margin for the interpolation.
            size = np.array(cache.shapes[index][1::-1])
            first = (np.floor(((left, top) - origin) / zoom) - 2).clip(0, size - 1).astype(int)
            last = (np.ceil(((right, bottom) - origin) / zoom) + 2).clip(first + 1, size).astype(int)
            # OpenCV counts from pixel centres, and boxes from edges.
            x, y = origin + first * zoom - (left, top) + (zoom - 1) / 2
            cv2.warpAffine(
                cache.window(index, (*first.tolist(), *last.tolist())),
                np.array([[zoom, 0, x], [0, zoom, y]]),
                (int(right - left), int(bottom - top)),
                self.pixels[top:bottom, left:right],
                borderMode=cv2.BORDER_REPLICATE,
            )
        whole = (record.corners().reshape(-1, 2, 2) * (extent / (record.width, record.height)) + origin).reshape(
            -1, 4
        )
        shown = whole.clip(low, high)
        sides = shown[:, 2:] - shown[:, :2]
        area, shorter = sides[:, 0] * sides[:, 1], np.minimum(sides[:, 0], sides[:, 1])
        target = (record.kinds == Kind.OBJECT) & (shorter > self.min_side)
        target &= area > self.min_visible * (whole[:, 2] - whole[:, 0]) * (whole[:, 3] - whole[:, 1])
        keep = (area > 0) & (record.kinds != Kind.FLAWED) if self.keep_ignored else target
        self.rows.append((shown[keep], record.labels[keep], ~target[keep]))

    def turn(self, quarters: int) -> None:
        """Turn what has been drawn clockwise by that many right angles."""
        for _ in range(quarters):
            self.pixels = cv2.rotate(self.pixels, cv2.ROTATE_90_CLOCKWISE)
            for boxes, _, _ in self.rows:
                left, top, right, bottom = boxes.T
                boxes[:] = np.stack([self.size - bottom, left, self.size - top, right], axis=1)

    def finish(self, results: dict, flip: bool) -> dict:
        """Return `results` with the sample in it, under MMDetection's keys. With `flip`, it is mirrored."""
        boxes, labels, ignored = (np.concatenate(column) for column in zip(*self.rows))
        if flip:
            boxes[:, [0, 2]] = self.size - boxes[:, [2, 0]]
        return dict(
            results,
            img=cv2.flip(self.pixels, 1) if flip else self.pixels,
            img_shape=(self.size, self.size),
            ori_shape=(results["height"], results["width"]),
            gt_bboxes=HorizontalBoxes(boxes.astype(np.float32)),
            gt_bboxes_labels=labels,
            gt_ignore_flags=ignored,
            flip=flip,
        )
