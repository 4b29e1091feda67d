"""Loading, test-time resizing, and YOLOv8's geometric augmentation in one pass."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.structures.bbox import HorizontalBoxes
from mmyolo.registry import TRANSFORMS

from aerodet.datasets.cache import ImageCache, read_record_image
from aerodet.images import PAD_VALUE, SIZE_DIVISOR, network_input, read_image


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    def transform(self, results: dict) -> dict:
        image = read_record_image(results["record"]) if "record" in results else read_image(results["img_path"])
        return dict(results, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])


@TRANSFORMS.register_module()
class FitImage(BaseTransform):
    """Scales the long side to `size` and pads to a multiple of 32, not to a square. Boxes are left alone."""

    def __init__(self, size: int = 640) -> None:
        self.size = size

    def transform(self, results: dict) -> dict:
        image, scale = network_input(results["img"], self.size)
        return dict(results, img=image, img_shape=image.shape[:2], scale_factor=scale)


@TRANSFORMS.register_module()
class MosaicAffine(BaseTransform):
    """MMYOLO's `Mosaic`, `YOLOv5RandomAffine` and `RandomFlip`, without the canvas of twice the size.

    Each image is warped straight into the `size`² output. Without mosaic, by `mosaic_prob` or at the end of
    training, one centred image takes the place of the four. The transform loads its images itself.

    Args:
        native: Keep the images' own resolution, and show a random part of each, rather than scale them to `size`.
        scale: The zoom is drawn from 1 ± `scale`.
        translate: The largest shift, as a share of `size`.
        min_side, min_visible: A box is kept if its sides exceed `min_side` pixels and the output shows more
            than the share `min_visible` of it.
    """

    def __init__(
        self,
        size: int = 640,
        native: bool = False,
        mosaic_prob: float = 1.0,
        scale: float = 0.5,
        translate: float = 0.1,
        flip_prob: float = 0.5,
        min_side: float = 2.0,
        min_visible: float = 0.1,
    ) -> None:
        self.size, self.native, self.cached_size = size, native, None if native else size
        self.mosaic_prob, self.scale, self.translate, self.flip_prob = mosaic_prob, scale, translate, flip_prob
        self.min_side, self.min_visible = min_side, min_visible

    def transform(self, results: dict) -> dict:
        cache: ImageCache = results["dataset"].cache(self.cached_size)
        index, size = results["sample_idx"], self.size
        mosaic = np.random.random() < self.mosaic_prob and results.get("mosaic", True)
        zoom = np.random.uniform(1 - self.scale, 1 + self.scale)
        centre = (0.5 + np.random.uniform(-self.translate, self.translate, 2)) * size
        # Each tile: an image, and the point of it, as a share of its size, that lies on `centre`.
        tiles: list[tuple[int, tuple[float, float]]] = [(index, (0.5, 0.5))]
        if mosaic:
            others = np.random.randint(len(cache.records), size=3).tolist()
            tiles = list(zip([index, *others], [(1, 1), (0, 1), (1, 0), (0, 0)]))
            centre += np.random.uniform(-0.5, 0.5, 2) * size * zoom
        elif not self.native:
            # Unaugmented, an image must meet the grid as at test time, or a model fitted to it fails there.
            margin = (size - np.array(cache.shapes[index][1::-1])) / 2
            centre += (margin / SIZE_DIVISOR).round() * SIZE_DIVISOR - margin
        canvas: np.ndarray = np.full((size, size, 3), PAD_VALUE, np.uint8)
        placed = [self._place(canvas, cache, image, np.array(anchor), centre, zoom) for image, anchor in tiles]
        boxes, labels = (np.concatenate(column) for column in zip(*placed))
        if flip := np.random.random() < self.flip_prob:
            canvas = cv2.flip(canvas, 1)
            boxes[:, [0, 2]] = size - boxes[:, [2, 0]]
        return dict(
            results,
            img=canvas,
            img_shape=(size, size),
            ori_shape=(results["height"], results["width"]),
            gt_bboxes=HorizontalBoxes(boxes.astype(np.float32)),
            gt_bboxes_labels=labels,
            gt_ignore_flags=np.zeros(len(labels), bool),
            mosaic=bool(mosaic),
            flip=flip,
        )

    def _place(
        self,
        canvas: np.ndarray,
        cache: ImageCache,
        index: int,
        anchor: np.ndarray,
        centre: np.ndarray,
        zoom: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw one image on the canvas, and return the boxes and labels that show."""
        record = cache.records[index]
        extent = np.array(cache.shapes[index][1::-1]) * zoom
        origin = centre - anchor * extent
        low, high = np.zeros(2), np.full(2, self.size)
        if self.native:  # slide the image under its quarter of the output
            seam = centre.clip(0, self.size).round()
            low, high = np.where(anchor == 0, seam, low), np.where(anchor == 1, seam, high)
            spare = extent - (high - low)
            origin = np.where(spare > 0, low - np.random.random(2) * spare, origin)
        low, high = np.tile(low, 2), np.tile(high, 2)
        left, top, right, bottom = np.concatenate([origin, origin + extent]).round().clip(low, high).astype(int)
        if right > left and bottom > top:
            x, y = origin - (left, top) + (zoom - 1) / 2  # OpenCV counts from pixel centres, boxes from edges
            matrix = np.array([[zoom, 0, x], [0, zoom, y]])
            canvas[top:bottom, left:right] = cv2.warpAffine(
                cache[index], matrix, (int(right - left), int(bottom - top)), borderMode=cv2.BORDER_REPLICATE
            )
        boxes, labels = record.targets()
        whole = boxes * np.tile(extent / (record.width, record.height), 2) + np.tile(origin, 2)
        shown = whole.clip(low, high)
        sides = shown[:, 2:] - shown[:, :2]
        keep = (sides > self.min_side).all(1)
        keep &= sides.prod(1) > self.min_visible * (whole[:, 2:] - whole[:, :2]).prod(1)
        return shown[keep], labels[keep]
