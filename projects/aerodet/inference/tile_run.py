"""Running an image tile by tile, in bounded memory, and without the tiles that show nothing."""

import numpy as np

from aerodet.inference import first_look
from aerodet.inference.memory import release_after_pass
from aerodet.inference.network import Network
from aerodet.inference.plan import Plan
from aerodet.inference.runtimes import CPU_PIXELS
from aerodet.inference.scale import ORDINARY_SIDE
from aerodet.inference.streams import batched, read_ahead
from aerodet.inference.tiles import merge, windows
from aerodet.inference.views import Image, read_view, scaled_side, size_of
from aerodet.media.images import SIZE_DIVISOR
from aerodet.media.rasters import Window
from aerodet.ops.nms import Found


class _Tiles:
    """The (N, 4) `tiles` of an image, and the detections in those that have been run at `zoom`."""

    def __init__(self, network: Network, image: Image, tiles: np.ndarray, zoom: float) -> None:
        self.network, self.image, self.tiles, self.zoom = network, image, tiles, zoom
        self.waiting = np.ones(len(tiles), bool)
        self.seen: dict[Window, Found] = {}

    def run(self, wanted: np.ndarray) -> None:
        """Run the tiles that the (N,) mask `wanted` picks, unless they have been run or are blank."""
        chosen = map(tuple, self.tiles[wanted & self.waiting].tolist())
        self.waiting = self.waiting & ~wanted
        size = max(scaled_side(self.tiles[0], self.zoom), SIZE_DIVISOR)
        at_once = max(self.network.runtime.pixels_per_batch // size**2, 1)
        groups = batched(filter(None, (read_view(self.image, tile, size) for tile in chosen)), at_once)
        # Only a GPU leaves the cores free to read ahead.
        for group in read_ahead(groups) if self.network.runtime.pixels_per_batch > CPU_PIXELS else groups:
            self.seen.update(zip([view.window for view in group], self.network.on_views(group)))

    def run_promising(self) -> None:
        """Run the tiles that a first look marks, and those next to what they show.

        If the look does not prove itself on this image, as when its objects are tiny or none, all are run.
        """
        marks = first_look.look_first(self.network.runtime, self.image, self.zoom)
        self.run(marks.touch(self.tiles))
        found = Found.joined(list(self.seen.values()))
        if marks.foretold(found):
            self.run(first_look.Marks.around(found.boxes, size_of(self.image), self.zoom).touch(self.tiles))
        else:
            self.run(self.waiting)


def detect_by_tiles(network: Network, image: Image, plan: Plan, overlap: float, may_skip: bool) -> Found:
    """Return the merged detections in the tiles of `image`, and in the whole of it if `plan` says so.

    Args:
        overlap: The share of a tile's side that the next one covers too.
        may_skip: Whether a large image's tiles may be left out after a first look.
    """
    width, height = size_of(image)
    views = windows(width, height, plan.tile, overlap)
    tiles = _Tiles(network, image, views[:-1] if len(views) > 1 else views, plan.tile_size / plan.tile)
    is_large = len(tiles.tiles) >= first_look.MIN_TILES and max(width, height) > ORDINARY_SIDE
    if may_skip and is_large and network.rules.conf >= first_look.MIN_CONF:
        tiles.run_promising()
    else:
        tiles.run(tiles.waiting)
    seen, nothing = tiles.seen, Found.none()
    if plan.size and len(views) > 1 and (whole := read_view(image, (0, 0, width, height), plan.size)):
        (seen[whole.window],) = network.on_views([whole])
    release_after_pass(image)
    return merge([seen.get(tuple(view), nothing) for view in views.tolist()], views, plan.tile, overlap)
