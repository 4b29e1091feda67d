"""Loading, test-time resizing, and YOLOv8's geometric augmentation in one pass."""

from collections.abc import Sequence

import numpy as np
from mmcv.transforms import BaseTransform
from mmyolo.registry import TRANSFORMS

from aerodet.datasets.cache import ImageCache
from aerodet.datasets.canvas import Canvas
from aerodet.datasets.record_images import read_record_image
from aerodet.media.images import SIZE_DIVISOR, network_input, read_image
from aerodet.media.pixels import pixel_rules


class CachedTransform(BaseTransform):
    """A first step that reads the data set's cache, where images have the long side `cached_size` or their own."""

    cached_size: int | None


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Reads a record's image by its own rules, and a bare `img_path` by `pixel_range` and `bands`."""

    def __init__(self, pixel_range: Sequence[float] | None = None, bands: Sequence[int] | None = None) -> None:
        self.rules = pixel_rules(pixel_range, bands)

    def transform(self, results: dict) -> dict:
        if "record" in results:
            image = read_record_image(results["record"])
        else:
            image = read_image(results["img_path"], self.rules)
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
class MosaicAffine(CachedTransform):
    """MMYOLO's `Mosaic`, `YOLOv5RandomAffine` and `RandomFlip`, without the canvas of twice the size.

    Each image is warped straight into the `size`² output. Without mosaic, by `mosaic_prob` or at the end of
    training, one centred image takes the place of the four. The transform loads its images itself.

    Args:
        native: Keep the images' own resolution, and show a random part of each, rather than scale them to `size`.
        scale: The zoom is drawn from 1 ± `scale`.
        translate: The largest shift, as a share of `size`.
        min_side, min_visible, keep_ignored: See `Canvas`.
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
        keep_ignored: bool = False,
    ) -> None:
        self.size, self.native, self.cached_size = size, native, None if native else size
        self.mosaic_prob, self.scale, self.translate, self.flip_prob = mosaic_prob, scale, translate, flip_prob
        self.min_side, self.min_visible, self.keep_ignored = min_side, min_visible, keep_ignored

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
        canvas = Canvas(size, self.min_side, self.min_visible, self.keep_ignored)
        for image, anchor in tiles:
            self._place(canvas, cache, image, np.array(anchor), centre, zoom)
        return dict(canvas.finish(results, np.random.random() < self.flip_prob), mosaic=bool(mosaic))

    def _place(
        self, canvas: Canvas, cache: ImageCache, index: int, anchor: np.ndarray, centre: np.ndarray, zoom: float
    ) -> None:
        extent = np.array(cache.shapes[index][1::-1]) * zoom
        origin = centre - anchor * extent
        low, high = np.zeros(2), np.full(2, self.size)
        if self.native:  # slide the image under its quarter of the output
            seam = centre.clip(0, self.size).round()
            low, high = np.where(anchor == 0, seam, low), np.where(anchor == 1, seam, high)
            spare = extent - (high - low)
            origin = np.where(spare > 0, low - np.random.random(2) * spare, origin)
        canvas.draw(cache, index, origin, zoom, np.concatenate([low, high]))
