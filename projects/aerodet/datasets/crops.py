"""Training on small windows around objects, where whole drone frames are mostly road and roof."""

import math

import numpy as np
from mmyolo.registry import TRANSFORMS

from aerodet.datasets.cache import ImageCache
from aerodet.datasets.canvas import Canvas
from aerodet.datasets.transforms import CachedTransform
from aerodet.media.images import SIZE_DIVISOR

_OVERHANG = 8  # pixels of padding that a window may show, as frames do at test time


def _rounded_up(side: float) -> int:
    """The least side from `side` upward that a network takes."""
    return math.ceil(side / SIZE_DIVISOR) * SIZE_DIVISOR


@TRANSFORMS.register_module()
class ObjectCrop(CachedTransform):
    """A window at a random place around one object, drawn from the whole data set. It loads its images itself.

    Args:
        size: The long side that frames are scaled to, as at test time. With `native` they keep their own.
        crop: The window's side. It grows to twice the length that 98% of the objects stay under. Where that is
            more than 1.5 times `crop`, most batches keep to `crop`, and a few have wide windows for large objects.
        balance: An object is drawn in proportion to its class's count to the power of −`balance`.
        background: The share of windows that lie anywhere in the sample's own image. All do once mosaic is off.
        zoom: The largest factor by which a window is enlarged or shrunk.
        turn_prob: The share of windows that are turned by one, two or three quarters, as views from above are.
        final_crop: The least side once mosaic is off. Wider windows at the end of a run accustom the network and
            its norms to whole frames, in which few points lie near an edge. With any sampler but `TicketSampler`,
            it holds throughout.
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
        turn_prob: float = 0.0,
        final_crop: int = 0,
    ) -> None:
        self.size, self.cached_size, self.crop = size, None if native else size, crop
        self.balance, self.background, self.zoom, self.flip_prob = balance, background, zoom, flip_prob
        self.turn_prob, self.final_side = turn_prob, min(_rounded_up(final_crop), size)
        self.rules = min_side, min_visible, keep_ignored
        self._listed: ImageCache | None = None

    def _list_objects(self, cache: ImageCache) -> None:
        boxes, labels = zip(*(record.targets() for record in cache.records))
        self.images = np.repeat(np.arange(len(labels)), [len(each) for each in labels])
        scales = np.array([shape[1] / record.width for shape, record in zip(cache.shapes, cache.records)])
        self.boxes, classes = np.concatenate(boxes) * scales[self.images, None], np.concatenate(labels)
        weights = np.bincount(classes)[classes] ** -float(self.balance)
        lengths = (self.boxes[:, 2:] - self.boxes[:, :2]).max(1, initial=0)
        long = np.percentile(lengths, 98) if len(classes) else 0
        self.side = min(_rounded_up(max(self.crop, 2 * long)), self.size)
        self.odds = weights.cumsum()

        # Each object belongs to the smallest window that holds it with room to spare.
        sides = [_rounded_up(self.crop)]
        while 3 * sides[-1] < self.side:
            sides.append(2 * sides[-1])
        self.sides = [*sides, self.side] if self.side > 1.5 * self.crop else [self.side]
        group = np.searchsorted(self.sides[:-1], 1.5 * lengths)
        self.odds_by_side = [(weights * (group == place)).cumsum() for place in range(len(self.sides))]
        # A side gets batches in proportion to its objects, and fewer by the root of what it costs.
        self.side_odds = (np.bincount(group, weights, len(self.sides)) / self.sides).cumsum()
        self._listed = cache

    def _choose_side(self, batch_draw: float | None) -> tuple[int, np.ndarray]:
        """The side of a batch's windows, and the cumulative odds of the objects that they lie around."""
        if batch_draw is None or len(self.sides) == 1:
            return self.side, self.odds
        place = int(np.searchsorted(self.side_odds, batch_draw * self.side_odds[-1], side="right"))
        return self.sides[place], self.odds_by_side[place]

    def transform(self, results: dict) -> dict:
        cache: ImageCache = results["dataset"].cache(self.cached_size)
        if self._listed is not cache:
            self._list_objects(cache)
        side, odds = self._choose_side(results.get("batch_draw"))
        if not results.get("batch_has_mosaic"):  # a batch's windows must be of one size
            side = max(side, self.final_side)
        index, zoom, place = results["sample_idx"], self.zoom ** np.random.uniform(-1, 1), np.random.random(2)
        around = bool(np.random.random() >= self.background and results.get("mosaic", True) and len(odds))
        if around:
            chosen = np.searchsorted(odds, np.random.random() * odds[-1])
            index, box = int(self.images[chosen]), self.boxes[chosen] * zoom
        spare = np.array(cache.shapes[index][1::-1]) * zoom - side
        first, last = np.minimum(spare, 0) - _OVERHANG, np.maximum(spare, 0) + _OVERHANG
        start, end = (box[2:] - side, box[:2]) if around else (first, last)
        canvas = Canvas(side, *self.rules)
        corner = (start + place * (end - start)).clip(first, last)
        canvas.draw(cache, index, -corner, zoom, np.array([0, 0, side, side]))
        flip = np.random.random() < self.flip_prob
        if self.turn_prob and np.random.random() < self.turn_prob:
            canvas.turn(np.random.randint(1, 4))
        return dict(canvas.finish(results, flip), mosaic=around)
