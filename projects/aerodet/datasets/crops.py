"""Training on small windows around objects, where whole drone frames are mostly road and roof."""

import math

import numpy as np
from mmyolo.registry import TRANSFORMS

from aerodet.datasets.cache import ImageCache
from aerodet.datasets.canvas import Canvas
from aerodet.datasets.transforms import CachedTransform
from aerodet.media.images import SIZE_DIVISOR

_OVERHANG = 8  # pixels of padding that a window may show, as frames do at test time


@TRANSFORMS.register_module()
class ObjectCrop(CachedTransform):
    """A window at a random place around one object, drawn from the whole data set. It loads its images itself.

    Args:
        size: The long side that frames are scaled to, as at test time. With `native` they keep their own.
        crop: The window's side. It grows to twice the length that 98% of the objects stay under.
        balance: An object is drawn in proportion to its class's count to the power of −`balance`.
        background: The share of windows that lie anywhere in the sample's own image. All do once mosaic is off.
        zoom: The largest factor by which a window is enlarged or shrunk.
        min_side, min_visible, keep_ignored: See `Canvas`.
    """

    def __init__(
        self,
        size: int = 640,
        native: bool = False,
        crop: int = 160,
        balance: float = 0.5,
        background: float = 0.25,
        zoom: float = 1.4,
        flip_prob: float = 0.5,
        min_side: float = 2.0,
        min_visible: float = 0.25,
        keep_ignored: bool = False,
    ) -> None:
        self.size, self.cached_size, self.crop = size, None if native else size, crop
        self.balance, self.background, self.zoom, self.flip_prob = balance, background, zoom, flip_prob
        self.rules = min_side, min_visible, keep_ignored
        self._listed: ImageCache | None = None

    def _list_objects(self, cache: ImageCache) -> None:
        boxes, labels = zip(*(record.targets() for record in cache.records))
        self.images = np.repeat(np.arange(len(labels)), [len(each) for each in labels])
        scales = np.array([shape[1] / record.width for shape, record in zip(cache.shapes, cache.records)])
        self.boxes, classes = np.concatenate(boxes) * scales[self.images, None], np.concatenate(labels)
        self.odds = (np.bincount(classes)[classes] ** -float(self.balance)).cumsum()
        long = np.percentile((self.boxes[:, 2:] - self.boxes[:, :2]).max(1), 98) if len(classes) else 0
        self.side = min(math.ceil(max(self.crop, 2 * long) / SIZE_DIVISOR) * SIZE_DIVISOR, self.size)
        self._listed = cache

    def transform(self, results: dict) -> dict:
        cache: ImageCache = results["dataset"].cache(self.cached_size)
        if self._listed is not cache:
            self._list_objects(cache)
        index, zoom, place = results["sample_idx"], self.zoom ** np.random.uniform(-1, 1), np.random.random(2)
        around = bool(np.random.random() >= self.background and results.get("mosaic", True) and len(self.odds))
        if around:
            chosen = np.searchsorted(self.odds, np.random.random() * self.odds[-1])
            index, box = int(self.images[chosen]), self.boxes[chosen] * zoom
        spare = np.array(cache.shapes[index][1::-1]) * zoom - self.side
        first, last = np.minimum(spare, 0) - _OVERHANG, np.maximum(spare, 0) + _OVERHANG
        start, end = (box[2:] - self.side, box[:2]) if around else (first, last)
        canvas = Canvas(self.side, *self.rules)
        corner = (start + place * (end - start)).clip(first, last)
        canvas.draw(cache, index, -corner, zoom, np.array([0, 0, self.side, self.side]))
        return dict(canvas.finish(results, np.random.random() < self.flip_prob), mosaic=around)
