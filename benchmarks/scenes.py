"""Large images with labels, made from a data set's frames."""

import itertools
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import evenly_spread


def resized(record, width, height):
    """A frame and its record at another size."""
    image = cv2.resize(read_record_image(record), (width, height), interpolation=cv2.INTER_CUBIC)
    boxes = record.boxes * np.tile([width / record.width, height / record.height], 2)
    return image, replace(record, width=width, height=height, boxes=boxes, areas=None)


def mosaic(records, columns):
    """Frames of one size side by side, and one record for them all."""
    width, height, rows = records[0].width, records[0].height, len(records) // columns
    image, boxes = np.empty((rows * height, columns * width, 3), np.uint8), []
    for place, record in enumerate(records):
        left, top = place % columns * width, place // columns * height
        image[top : top + height, left : left + width] = read_record_image(record)
        boxes.append(record.boxes + np.array([left, top, 0, 0]))
    return image, replace(
        records[0],
        width=columns * width,
        height=rows * height,
        boxes=np.concatenate(boxes),
        labels=np.concatenate([record.labels for record in records]),
        kinds=np.concatenate([record.kinds for record in records]),
        areas=None,
    )


def _bare_patches(records, side):
    """From each frame that has one, a square on which nothing is labelled."""
    for record in records:
        taken = np.zeros((record.height, record.width), np.uint8)
        for x1, y1, x2, y2 in record.corners().astype(int):
            taken[y1:y2, x1:x2] = 1
        corners = itertools.product(range(record.height - side, -1, -32), range(0, record.width - side, 32))
        for top, left in corners:
            if not taken[top : top + side, left : left + side].any():
                yield read_record_image(record)[top : top + side, left : left + side]
                break


def mostly_empty(records, width, height, frames, side=256):
    """Open ground, with that many of the fullest frames set into it along a diagonal.

    The ground is the plainest daylight patch on which nothing is labelled, mirrored over the whole image.
    """
    bare = _bare_patches([records[place] for place in evenly_spread(len(records), 48)], side)
    plainest = min((patch for patch in bare if patch.mean() > 80), key=lambda patch: np.ptp(patch.mean(2)))
    image = np.pad(plainest, ((0, height - side), (0, width - side), (0, 0)), "symmetric")
    fullest = sorted(records, key=lambda record: -len(record.boxes))[:frames]
    for place, record in enumerate(fullest):
        frame = read_record_image(record)
        room = np.subtract(image.shape[:2], frame.shape[:2])
        top, left = (room * (place + 0.5) / frames).astype(int)
        image[top : top + frame.shape[0], left : left + frame.shape[1]] = frame
    return image


def of_the_usual_size(records):
    """The records that have the most common size."""
    usual = Counter((record.width, record.height) for record in records).most_common(1)[0][0]
    return [record for record in records if (record.width, record.height) == usual]


def write_geotiff(path, image):
    """A tiled, compressed GeoTIFF with pixels of 5 cm."""
    import rasterio

    height, width = image.shape[:2]
    place = dict(crs="EPSG:32633", transform=rasterio.Affine(0.05, 0, 500_000, 0, -0.05, 5_000_000))
    layout = dict(width=width, height=height, count=3, dtype="uint8", tiled=True, compress="deflate", zlevel=1)
    with rasterio.open(path, "w", driver="GTiff", photometric="RGB", **place, **layout) as file:
        file.write(np.moveaxis(image[..., ::-1], -1, 0))
