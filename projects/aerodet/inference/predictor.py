"""From images to boxes: choosing how each is shown to the network, and running it so."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aerodet.errors import AerodetError
from aerodet.inference.network import Network
from aerodet.inference.plan import Plan
from aerodet.inference.runtimes import Runtime
from aerodet.inference.scale import ORDINARY_SIDE, best_zoom, is_ordinary, trained_zoom
from aerodet.inference.tile_run import detect_by_tiles
from aerodet.inference.views import Image, read_view, size_of
from aerodet.media.images import MAX_NETWORK_SIZE, SIZE_DIVISOR, require_network_size
from aerodet.ops.nms import Found, Selection
from aerodet.ops.one_box import one_box_each

# Beside tiles, the whole image is looked at only if it is no more than this many times below the right zoom.
_FAR_BELOW = 3.2
_HOPELESS = 8  # this many times below the tiles' zoom, it is not worth finding out


def _in_half_octaves(factor: float) -> float:
    """The nearest power of √2, so that like images get equal plans."""
    return 2 ** (round(2 * math.log2(factor)) / 2)


def _network_side(side: float) -> int:
    return max(round(side / SIZE_DIVISOR), 2) * SIZE_DIVISOR


class Predictor:
    """`predictor(images)` gives the boxes in each image, which is an 8-bit BGR array or an open `Raster`.

    `predictor.run(images)` gives each image's `Plan` too. For a video, call `plan` on one frame and pass the
    result with every frame.

    Args:
        runtime: Runs the network. Its `info` says how the model was trained.
        rules: Which boxes to keep.
        size: The long side that the user wants the network to see; None to choose.
        tile: The side of the tiles that the user wants, or 0 for none; None to choose, or to tile as in training.
        overlap: The share of a tile's side that the next one covers too; by default the model's.
        scale_tiles: Whether a given `size` is that of each tile too, and not only of the whole image.
        mirror: Also run each view mirrored, and unite the two results.
        one_box: Drop a box that is only a second class of a better one.
        first_look: Leave out those tiles of a large image that show no trace of an object at a low scale.

    Attributes:
        size, tile: As given, or else the model's.
    """

    def __init__(
        self,
        runtime: Runtime,
        rules: Selection,
        size: int | None = None,
        tile: int | None = None,
        overlap: float | None = None,
        *,
        scale_tiles: bool = True,
        mirror: bool = False,
        one_box: bool = False,
        first_look: bool = True,
    ) -> None:
        info = runtime.info
        self.runtime, self.rules, self.mirror, self.one_box = runtime, rules, mirror, one_box
        self.first_look = first_look
        self._chooses = size is None and tile is None and not info.tile
        known_size = info.size if size is None else size
        if known_size is None:
            raise AerodetError(
                "the model's config does not tell the size that it was trained for; give it with --size "
                "(in Python, size=)"
            )
        self.size = known_size
        self.tile = info.tile if tile is None else tile
        self.overlap = info.overlap if overlap is None else overlap
        require_network_size("size", self.size)
        if self.tile:
            require_network_size("tile", self.tile)
        if not 0.05 <= self.overlap <= 0.5:
            raise AerodetError(f"overlap must be from 0.05 to 0.5, not {self.overlap}")
        tile_size = size if size and scale_tiles else self.tile
        self._plain = Plan(self.size, self.tile, tile_size or self.tile) if self.tile else Plan(self.size)

    @property
    def frames_per_batch(self) -> int:
        """How many ordinary frames are best passed in one call."""
        return 1 if self.tile else max(self.runtime.pixels_per_batch // self.size**2, 1)

    def plan(self, image: Image) -> Plan:
        """Return how `image` would be run. It depends on the model, the arguments and that image alone."""
        long_side = max(size_of(image))
        if self._chooses and not is_ordinary(self.runtime.info, *size_of(image)):
            return self._chosen_plan(image, long_side)
        if self.tile and long_side > ORDINARY_SIDE and self._whole_is_far_below(image, long_side):
            return replace(self._plain, size=0)
        return self._plain

    def _chosen_plan(self, image: Image, long_side: int) -> Plan:
        zoom = best_zoom(self.runtime, image, self.size, trained_zoom(self.runtime.info, self.size))
        growth = _in_half_octaves(zoom * long_side / self.size)
        if growth == 1:
            return self._plain
        if growth <= 2 and growth * self.size <= MAX_NETWORK_SIZE:  # one view then costs less than its tiles
            return Plan(_network_side(growth * self.size), automatic=True)
        tile = _network_side(self.size / _in_half_octaves(zoom))
        return Plan(self.size if long_side / tile <= _FAR_BELOW else 0, tile, self.size, automatic=True)

    def _whole_is_far_below(self, image: Image, long_side: int) -> bool:
        """Tiles that the user asks for may be far above the right zoom, and the whole image just at it."""
        whole_zoom, tile_zoom = self.size / long_side, self._plain.tile_size / self._plain.tile
        if tile_zoom <= _FAR_BELOW * whole_zoom:
            return False
        if tile_zoom > _HOPELESS * whole_zoom:
            return True
        return best_zoom(self.runtime, image, self.size, tile_zoom) > _FAR_BELOW * whole_zoom

    def __call__(
        self, images: Sequence[Image], rules: Selection | None = None, plan: Plan | None = None
    ) -> list[Found]:
        """Return the detections in each image. The arguments are those of `run`."""
        return [found for _, found in self.run(images, rules, plan)]

    def run(
        self, images: Sequence[Image], rules: Selection | None = None, plan: Plan | None = None
    ) -> list[tuple[Plan, Found]]:
        """Return the plan that each image got, and its detections.

        Args:
            images: 8-bit BGR arrays, or open rasters.
            rules: Which boxes to keep, for this call alone.
            plan: How to run every image, instead of choosing for each.
        """
        network = Network(self.runtime, rules or self.rules, self.mirror)
        plans = [plan or self.plan(image) for image in images]
        # Whole arrays share batches. The others run one by one.
        frames = {
            place: (image, each.size)
            for place, (image, each) in enumerate(zip(images, plans))
            if isinstance(image, np.ndarray) and not each.tile
        }
        in_frames = dict(zip(frames, network(list(frames.values()))))
        results = []
        for place, (image, each) in enumerate(zip(images, plans)):
            found = in_frames[place] if place in frames else self._detect_alone(network, image, each)
            results.append((each, found.take(one_box_each(*found)) if self.one_box else found))
        return results

    def _detect_alone(self, network: Network, image: Image, plan: Plan) -> Found:
        if plan.tile:
            return detect_by_tiles(network, image, plan, self.overlap, self.first_look)
        whole = read_view(image, (0, 0, *size_of(image)), plan.size)
        return network.on_views([whole])[0] if whole else Found.none()
