"""Annotated pictures that stay readable with hundreds of tiny boxes."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from aerodet.media.images import fit, fitted_size
from aerodet.media.rasters import Raster
from aerodet.media.text import draw_text, text_size

_MIN_LONG_SIDE, _MAX_PANEL_SIDE, _MAX_WHOLE_SIDE, _OVERVIEW_SIDE = 1280, 2000, 8192, 4096
_DOT_SHARE = 1 / 500  # of an overview's long side: a smaller box is drawn as a dot of that size
_MAX_CAPTIONS = 25
_DISTINCT = [
    *((255, 48, 48), (255, 150, 0), (255, 0, 220), (0, 255, 80), (0, 225, 255)),
    *((255, 240, 0), (160, 110, 255), (255, 170, 200), (50, 110, 255), (255, 255, 255)),
]


def palette(count: int) -> list[tuple[int, ...]]:
    """Return `count` bright RGB colours."""
    more = (
        colorsys.hsv_to_rgb(index * 0.618 % 1, 0.5 + index % 2 / 2, 1) for index in range(len(_DISTINCT), count)
    )
    return [*_DISTINCT, *(tuple(round(255 * value) for value in rgb) for rgb in more)][:count]


def _legend(entries: Sequence[tuple[str, Sequence[int]]], width: int, scale: float) -> np.ndarray:
    line, x, row, places = round(44 * scale), 0, 0, []
    for text, _ in entries:
        length = text_size(text, scale).width + 2 * line
        if x and x + length > width:
            x, row = 0, row + 1
        places.append((x + line // 4, row * line))
        x += length
    strip = np.full(((row + 1) * line, width, 3), 24, np.uint8)
    for (text, colour), (x, y) in zip(entries, places):
        cv2.rectangle(strip, (x, y + line // 4), (x + line // 2, y + 3 * line // 4), colour, -1)
        draw_text(strip, text, (x + 3 * line // 4, y + 3 * line // 4), scale, (240,) * 3)
    return strip


def _caption(picture: np.ndarray, text: str, corner: tuple[int, int], scale: float, colour: Sequence[int]) -> None:
    w, h, below = text_size(text, scale)
    x, y = max(min(corner[0] - 1, picture.shape[1] - w), 0), max(corner[1] - 2, h + below)
    cv2.rectangle(picture, (x, y - h - below), (x + w, y), colour, -1)
    draw_text(picture, text, (x, y - below), scale, (0, 0, 0))


def _draw(
    picture: np.ndarray,
    corners: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    scores: np.ndarray | None,
    kinds: Sequence[tuple[int, ...]] = (),
    ids: np.ndarray | None = None,
    dot: int = 0,
) -> np.ndarray:
    """Thin boxes coloured by class; returns a legend that counts them. Many captions would hide the objects.

    With `kinds`, the labels are no classes: they take those RGB colours, and only the legend names them.
    `ids` are shown however many there are. A box that is smaller than `dot` pixels is drawn as a dot.
    """
    colours = [rgb[::-1] for rgb in kinds or palette(len(names))]
    scale = min(max(picture.shape[1] / 2400, 0.45), 4.0)
    for index in reversed(range(len(labels))):  # the best on top
        x1, y1, x2, y2 = corners[index].round().astype(int).tolist()
        colour = colours[labels[index]]
        if max(x2 - x1, y2 - y1) < dot:
            centre = (x1 + x2) // 2, (y1 + y2) // 2
            cv2.circle(picture, centre, dot // 2 + 1, (0, 0, 0), -1)
            cv2.circle(picture, centre, dot // 2, colour, -1)
        else:
            thickness = 2 if dot or min(x2 - x1, y2 - y1) >= 24 else 1
            cv2.rectangle(picture, (x1 - 1, y1 - 1), (x2, y2), colour, thickness)
        if len(labels) <= _MAX_CAPTIONS and not kinds:
            number = "" if ids is None else f"#{ids[index]} "
            score = "" if scores is None else f" {scores[index]:.2f}"
            _caption(picture, number + names[labels[index]] + score, (x1, y1 - dot // 2), scale * 0.8, colour)
        elif ids is not None:
            origin = max(x1, 0), max(y1 - 3, round(16 * scale))
            draw_text(picture, str(ids[index]), (origin[0] + 1, origin[1] + 1), scale * 0.7, (0, 0, 0))
            draw_text(picture, str(ids[index]), origin, scale * 0.7, colour)
    counts = np.bincount(labels, minlength=len(names))
    entries = [
        (f"{name} {count}", colour) for name, count, colour in zip(names, counts, colours) if count or kinds
    ]
    return _legend(entries or [("nothing found", (24,) * 3)], picture.shape[1], scale)


def annotate_in_place(
    image: np.ndarray,
    corners: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    scores: np.ndarray | None = None,
    ids: np.ndarray | None = None,
) -> None:
    """The legend is blended over the lower edge."""
    legend = _draw(image, corners, labels, names, scores, ids=ids)[: len(image)]
    image[-len(legend) :] = cv2.addWeighted(image[-len(legend) :], 0.35, legend, 0.65, 0)


def backdrop(image: np.ndarray | Raster) -> np.ndarray:
    """Return the pixels to draw on: the image itself, or an overview of a raster or of a huge image."""
    if isinstance(image, Raster):
        long_side = min(_OVERVIEW_SIDE, max(image.width, image.height))
        return image.read(size=fitted_size(image.width, image.height, long_side)).image
    return fit(image, _OVERVIEW_SIDE) if max(image.shape[:2]) > _MAX_WHOLE_SIDE else image


def annotate(
    image: np.ndarray,
    corners: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    scores: np.ndarray | None = None,
    ids: np.ndarray | None = None,
    size: tuple[int, int] | None = None,
) -> np.ndarray:
    """Return a copy of `image` with boxes, and a legend below. A small image is enlarged, and a huge one shrunk.

    Args:
        image: BGR pixels.
        corners: (N, 4) as x1, y1, x2, y2, best first.
        labels: (N,) places in `names`.
        names: Of the classes.
        scores: (N,), for the captions.
        ids: (N,) numbers of tracked objects.
        size: The width and height that `corners` refer to, if `image` is a scaled copy.
    """
    size, image = size or (image.shape[1], image.shape[0]), backdrop(image)
    zoom = max(_MIN_LONG_SIDE // max(image.shape[:2]), 1)
    height, width = image.shape[0] * zoom, image.shape[1] * zoom
    dot = round(max(width, height) * _DOT_SHARE) if max(width, height) < max(size) else 0
    picture = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    scaled = corners * np.tile([width / size[0], height / size[1]], 2)
    legend = _draw(picture, scaled, labels, names, scores, ids=ids, dot=dot)
    return np.concatenate([picture, legend])


def titled(picture: np.ndarray, title: str) -> np.ndarray:
    """Return `picture` below a strip that shows `title`."""
    scale = picture.shape[1] / 1600
    strip = np.full((round(48 * scale), picture.shape[1], 3), 24, np.uint8)
    fitting = min(scale, 0.98 * picture.shape[1] / max(text_size(title, 1).width, 1))
    draw_text(strip, title, (round(10 * scale), round(34 * scale)), fitting, (255,) * 3)
    return np.concatenate([strip, picture])


def with_kinds(
    picture: np.ndarray, corners: np.ndarray, labels: np.ndarray, colours: dict[str, tuple[int, ...]]
) -> np.ndarray:
    """Draw boxes on `picture`, and return it above a legend. `labels` are places in the named `colours`."""
    legend = _draw(picture, corners, labels, list(colours), None, list(colours.values()))
    return np.concatenate([picture, legend])


def side_by_side(panels: Sequence[np.ndarray]) -> np.ndarray:
    """Return `panels` of one size as one picture, in rows of up to three."""
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    framed = [np.pad(panel, ((3, 3), (3, 3), (0, 0)), constant_values=255) for panel in panels]
    framed += [np.full_like(framed[0], 255)] * (-len(framed) % across)
    return np.vstack([np.hstack(framed[start : start + across]) for start in range(0, len(framed), across)])


def panel_of(image: np.ndarray) -> np.ndarray:
    """Return a copy at a size that suits several in one picture."""
    return fit(image, min(max(*image.shape[:2], _MIN_LONG_SIDE), _MAX_PANEL_SIDE)).copy()
