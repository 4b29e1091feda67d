"""Which image of the ground truth a result is for."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.datasets.records import Split
from aerodet.errors import AerodetError
from aerodet.files import printable

NOT_FOUND = -1


def _parts(name: object) -> tuple[str, ...]:
    """Return a path's parts, last first, in the one spelling that results and labels are compared in."""
    text = unicodedata.normalize("NFC", printable(str(name)))  # macOS stores accents apart from their letters
    return tuple(reversed(text.lower().replace("\\", "/").split("/")))


class ImageIndex:
    """Finds a split's images by a COCO file's ids, or by name, with or without a suffix and leading folders."""

    def __init__(self, split: Split) -> None:
        self.source, self.records = split.source, split.records
        self.ids = {record.id: slot for slot, record in enumerate(split.records) if record.id is not None}
        self.numbers = {
            int(record.name): slot
            for slot, record in enumerate(split.records)
            if record.id is None and record.name.isdecimal()
        }

    @cached_property
    def names(self) -> dict[tuple[str, ...], list[int]]:
        found = defaultdict(list)
        for slot, record in enumerate(self.records):
            for suffix in {"", record.path.suffix}:
                found[_parts(record.name + suffix)].append(slot)
        return found

    @cached_property
    def endings(self) -> dict[tuple[str, ...], list[int]]:
        """The records by every ending of their images' whole paths."""
        found = defaultdict(list)
        for slot, record in enumerate(self.records):
            path = record.path.absolute()
            for whole in {_parts(path), _parts(path.with_suffix(""))}:
                for length in range(1, len(whole) + 1):
                    found[whole[:length]].append(slot)
        return found

    def _find(self, image: Any) -> tuple[list[int], int]:
        """Return the records that `image` may be, and how sure that is: 2 at best, and 0 at worst."""
        if image in self.ids or image in self.numbers:
            return [self.ids.get(image, self.numbers.get(image, -1))], 2
        parts = _parts(image)
        if not isinstance(image, str):
            return [], 0
        if parts in self.names:
            return self.names[parts], 2
        if parts in self.endings:
            return self.endings[parts], 1
        # The images may have been detected on in another place than they are labelled in.
        shorter = (parts[:length] for length in range(len(parts) - 1, 0, -1))
        return next((self.names[ending] for ending in shorter if ending in self.names), []), 0

    def slots(self, images: Sequence[Any], path: Path) -> np.ndarray:
        """Return each image's place among the records, or `NOT_FOUND`. A record takes its surest match."""
        claims: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for place, image in enumerate(images):
            found, sureness = self._find(image)
            if len(found) > 1:
                raise AerodetError(f"{path}: {image!r} could be any of {len(found)} images of {self.source}")
            if found:
                claims[found[0]].append((sureness, place))
        slots = np.full(len(images), NOT_FOUND)
        for slot, rivals in claims.items():
            best = max(rivals)[0]
            places = [place for sureness, place in rivals if sureness == best]
            if len(places) > 1 and best < 2:
                first, second = (images[place] for place in places[:2])
                raise AerodetError(f"{path}: {first!r} and {second!r} could both be one image of {self.source}")
            slots[places] = slot
        return slots
