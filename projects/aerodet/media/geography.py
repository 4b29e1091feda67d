"""From a GeoTIFF's pixels to longitude and latitude, and boxes as the geometries of GeoJSON (RFC 7946)."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.errors import AerodetError
from aerodet.media.rasters import Raster

_WGS84 = "EPSG:4326"  # which rasterio gives with the longitude first
_DECIMALS = 9  # of a degree, which is 0.1 mm


def _twice_areas(rings: np.ndarray) -> np.ndarray:
    """Of closed (..., points, 2) rings; positive for those that run anticlockwise."""
    x, y = np.moveaxis(rings - rings[..., :1, :], -1, 0)
    return (x[..., :-1] * y[..., 1:] - x[..., 1:] * y[..., :-1]).sum(-1)


def _anticlockwise(rings: np.ndarray) -> np.ndarray:
    is_clockwise = _twice_areas(rings)[..., None, None] < 0
    return np.where(is_clockwise, rings[..., ::-1, :], rings).round(_DECIMALS)


def _beside(ring: np.ndarray, meridian: float, side: int) -> np.ndarray:
    """The part of a closed ring to the east (`side` 1) or west (-1) of a meridian, by Sutherland and Hodgman."""
    points = []
    for start, end in itertools.pairwise(ring):
        if side * (start[0] - meridian) >= 0:
            points.append(start)
        if (start[0] - meridian) * (end[0] - meridian) < 0:
            points.append([meridian, start[1] + (end[1] - start[1]) * (meridian - start[0]) / (end[0] - start[0])])
    return np.array(points + points[:1]).reshape(-1, 2)


def _cut_at_antimeridian(ring: np.ndarray) -> dict[str, Any]:
    ring = np.column_stack([np.unwrap(ring[:, 0], period=360), ring[:, 1]])
    if abs(ring[-1, 0] - ring[0, 0]) > 180:  # it runs round a pole, and is closed along the map's edge
        pole = np.copysign(90, ring[0, 1])
        ring = np.vstack([ring, [ring[-1, 0], pole], [ring[0, 0], pole], ring[0]])
    parts = (_beside(_beside(ring + np.array([turn, 0]), -180, 1), 180, -1) for turn in (-360, 0, 360))
    polygons = [[_anticlockwise(part).tolist()] for part in parts if _twice_areas(part)]
    if len(polygons) == 1:
        return dict(type="Polygon", coordinates=polygons[0])
    return dict(type="MultiPolygon", coordinates=polygons)


@dataclass(frozen=True)
class Georeference:
    """Where an image lies: an `Affine` from its pixels to map coordinates, and their rasterio `CRS`."""

    path: Path
    transform: Any
    crs: Any

    @classmethod
    def of(cls, raster: Raster) -> "Georeference":
        """Return the place of an open TIFF, or raise an AerodetError that says what it lacks."""
        if raster.transform is None or raster.transform.is_degenerate:
            raise AerodetError(f"{raster.path}: is not georeferenced: it has no geotransform and no world file")
        if raster.crs is None:
            raise AerodetError(f"{raster.path}: is not georeferenced: it names no coordinate system")
        place = cls(raster.path, raster.transform, raster.crs)
        place._degrees(np.array([raster.width, raster.height]) / 2)
        return place

    def _degrees(self, pixels: np.ndarray) -> np.ndarray:
        """The longitude and latitude of (..., 2) points of the image."""
        import rasterio
        from rasterio._err import CPLE_BaseError
        from rasterio.warp import transform

        matrix = np.reshape(self.transform, (3, 3))
        x, y = matrix[:2, :2] @ pixels.reshape(-1, 2).T + matrix[:2, 2:]
        try:
            with rasterio.Env():
                longitudes, latitudes = np.array(transform(self.crs, _WGS84, x, y))
            is_on_earth = (np.isfinite(longitudes) & (np.abs(latitudes) <= 90)).all()
        except (rasterio.errors.RasterioError, CPLE_BaseError, ValueError):
            is_on_earth = False
        if not is_on_earth:
            raise AerodetError(
                f"{self.path}: its coordinates cannot be converted to longitude and latitude: its coordinate "
                "system is local, or does not fit them"
            )
        return np.column_stack([(longitudes + 180) % 360 - 180, latitudes]).reshape(pixels.shape)

    def geometries(self, corners: np.ndarray) -> list[dict[str, Any]]:
        """Return a Polygon for each box, or a MultiPolygon for one that the antimeridian cuts in two.

        Args:
            corners: (N, 4) as x1, y1, x2, y2 in pixels.
        """
        if not len(corners):
            return []
        rings = self._degrees(corners.astype(float)[:, [[0, 1], [0, 3], [2, 3], [2, 1], [0, 1]]])
        geometries = [dict(type="Polygon", coordinates=[ring]) for ring in _anticlockwise(rings).tolist()]
        for row in np.flatnonzero(np.ptp(rings[..., 0], axis=1) > 180):
            geometries[row] = _cut_at_antimeridian(rings[row])
        return geometries
