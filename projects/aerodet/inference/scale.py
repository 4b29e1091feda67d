"""Finding the scale at which a model sees a large image best, by trying samples of it.

A *zoom* is the network's pixels for each of the image's. As it doubles, a model's confident boxes on the same
ground first multiply, then level off, and it is most accurate about where they begin to level off. So the search
starts with the whole image, and doubles the zoom on the most promising quarters of what it last saw, for as long
as that pays.
"""

import math

import numpy as np

from aerodet.inference.memory import release_after_pass
from aerodet.inference.network import Network
from aerodet.inference.runtimes import Runtime
from aerodet.inference.views import Image, grid, read_view, scaled_side, size_of
from aerodet.media.rasters import Window
from aerodet.ops.nms import Found, Selection
from aerodet.ops.one_box import one_box_each
from aerodet.spec.model import ModelSpec

ORDINARY_SIDE = 2048  # no 4:3 frame up to this long is searched, whatever the model
_USUAL_SIDE = 1280  # of the frames of a model that does not know its own
_SAMPLE_SIDE = 320  # in the network's pixels
_MIN_SAMPLES, _MAX_SAMPLES, _SAMPLED_SHARE = 4, 24, 1 / 16  # at each zoom
_WIDEST_START = 8  # the search starts no more than this many times below the expected zoom
_FAINT, _CONFIDENT = 0.03, 0.4  # scores that make a place promising, and that count as evidence
_GAIN_THAT_PAYS = 1.4
_EXPECTATION_WEIGHT = 0.2  # in evidence: about one good box


def is_ordinary(info: ModelSpec, width: int, height: int) -> bool:
    """Return whether the model runs a frame of that size at its plain size, without a search.

    A square one, such as a tile of an orthophoto, counts as long as a camera's 4:3 frame of the same area.
    """
    side = max(width, height, math.sqrt(width * height * 4 / 3))
    _, median, longest = info.frame_sides or (0, 0, 0)
    # A few training frames just under the ordinary side must not make an orthophoto just over it ordinary.
    trained_on = longest if longest > ORDINARY_SIDE else median
    return side <= max(ORDINARY_SIDE, 1.25 * trained_on, 1.25 * (info.size or 0))


def trained_zoom(info: ModelSpec, size: int) -> float:
    """Return the zoom at which a model that scales frames to `size` saw a typical one in training."""
    return size / (info.frame_sides[1] if info.frame_sides else max(_USUAL_SIDE, size))


def _parts(window: Window, zoom: float) -> list[Window]:
    """Equal parts of `window` that are about a sample's size at `zoom`."""
    sides = window[2] - window[0], window[3] - window[1]
    columns, rows = (max(round(side * zoom / _SAMPLE_SIDE), 1) for side in sides)
    return grid(window, columns, rows)


def _scores_within(found: Found, window: Window) -> np.ndarray:
    centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
    return found.scores[((centres >= window[:2]) & (centres < window[2:])).all(1)]


def _sample(network: Network, image: Image, windows: list[Window], zoom: float, count: int) -> dict[Window, Found]:
    """The detections in the first `count` of `windows` that are not blank."""
    views = []
    for window in windows:
        if view := read_view(image, window, scaled_side(window, zoom)):
            views.append(view)
        if len(views) == count:
            break
    return {view.window: found.take(one_box_each(*found)) for view, found in zip(views, network.on_views(views))}


def best_zoom(runtime: Runtime, image: Image, size: int, expected: float) -> float:
    """Return the zoom at which the model sees `image` best. It depends on nothing but the arguments.

    Args:
        size: The long side of the whole image at the lowest zoom that may be returned.
        expected: The zoom to return if the samples show nothing. The highest is this or 1.
    """
    width, height = size_of(image)
    lowest, highest = size / max(width, height), max(expected, 1)
    network = Network(runtime, Selection(_FAINT, runtime.info.iou, limit=300))
    confident = min(runtime.info.conf or _CONFIDENT, _CONFIDENT)
    samples_in_image = width * height * (expected / _SAMPLE_SIDE) ** 2
    count = int(np.clip(samples_in_image * _SAMPLED_SHARE, _MIN_SAMPLES, _MAX_SAMPLES))

    def evidence(scores: np.ndarray) -> float:
        return float((scores - confident).clip(0).sum())

    zoom = max(lowest, expected / _WIDEST_START)
    windows = _parts((0, 0, width, height), zoom)
    spread = np.argsort(np.arange(len(windows)) * (math.sqrt(5) - 1) / 2 % 1)  # so is any start of this order
    seen = _sample(network, image, [windows[index] for index in spread], zoom, 2 * count)
    while zoom < highest:
        quarters = {
            quarter: _scores_within(found, quarter)
            for window, found in seen.items()
            for quarter in _parts(window, 2 * zoom)
        }
        promising = sorted(quarters, key=lambda quarter: -np.sqrt(quarters[quarter]).sum())
        seen = _sample(network, image, promising, 2 * zoom, count)
        before = sum(evidence(quarters[window]) for window in seen)
        after = sum(evidence(found.scores) for found in seen.values())
        # The expectation counts as evidence too. Far below it, a few false boxes must not end the search.
        weight, expected_gain = _EXPECTATION_WEIGHT * max(expected / zoom, 1), min(expected / zoom, 2)
        gain = (after + weight * expected_gain) / (before + weight)
        if gain < _GAIN_THAT_PAYS:
            zoom *= max(gain, 1 / _GAIN_THAT_PAYS)
            break
        zoom *= 2
    release_after_pass(image)
    return max(min(zoom, highest), lowest)
