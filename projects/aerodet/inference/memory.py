"""Keeping the passes over a raster from adding up in memory."""

import ctypes
import platform

from aerodet.inference.views import Image
from aerodet.media.rasters import Raster


def release_after_pass(image: Image) -> None:
    """Hand freed memory back to the system, if `image` is a raster.

    GDAL's cached blocks leave holes in glibc's heap, which the arrays of the next pass do not fit.
    """
    if isinstance(image, Raster) and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
