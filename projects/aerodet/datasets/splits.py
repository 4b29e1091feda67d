"""Seeded splits, for data that has none."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from aerodet.datasets.layout import Layout
from aerodet.datasets.records import Record, Split, join
from aerodet.errors import AerodetError

HOLD_OUT = (8, 2)
_MARKS = 64


def read_split(layout: Layout, split: str, resplit: Sequence[float] | None = None, seed: int = 0) -> Split:
    """`resplit` pools all labelled images, and deals them into train, val and test in those proportions."""
    if resplit:
        parts = [layout.readers[name]() for name in (["all"] if "all" in layout.readers else layout.splits)]
        return deal(join([part for part in parts if part.labelled], layout.root), split, resplit, seed)
    if layout.pool and split in ("train", "val"):
        if split == "val" and "val" in layout.readers:  # beside trainval, which includes it
            raise AerodetError(f"{layout.root}: has val and trainval splits, but no train split")
        return deal(layout.readers[layout.pool](), split, HOLD_OUT, seed)
    if split not in layout.readers:
        raise AerodetError(f"{layout.root}: has no {split} split, only {', '.join(layout.splits)}")
    return layout.readers[split]()


def lot(record: Record, seed: int) -> str:
    """An image's place in the shuffle. Training takes the lowest."""
    return hashlib.sha256(f"{seed}/{record.name}".encode()).hexdigest()


def marks(pool: Split) -> set[str]:
    """One for each image, by which the pool is recognised after it has moved, grown or shrunk."""
    texts = (
        f"{record.name} {record.width} {record.height}".encode() + record.boxes.tobytes()
        for record in pool.records
    )
    return {hashlib.sha256(text).hexdigest()[:12] for text in texts}


def deal(pool: Split, split: str, shares: Sequence[float], seed: int) -> Split:
    """One part of a shuffle that depends on the seed and the images' names alone."""
    names = ("train", "val", "test")[: len(shares)]
    if split not in names:
        raise AerodetError(f"{pool.source}: a {':'.join(map(str, shares))} split has no {split} part")
    count = len(pool.records)
    order = sorted(range(count), key=lambda index: lot(pool.records[index], seed))
    bounds = [0, *accumulate(int(count * share // sum(shares)) for share in shares[:-1]), count]
    chosen = sorted(order[bounds[names.index(split)] : bounds[names.index(split) + 1]])
    if not chosen and not any(problem.error for problem in pool.problems):
        raise AerodetError(f"{pool.source}: {count} images are too few to make a {split} split from")
    dealt = f"{split} part of a {':'.join(map(str, shares))} split by seed {seed}"
    return replace(pool, records=[pool.records[index] for index in chosen], made_by=dealt)


def fingerprint(pool: Split) -> str:
    return hashlib.sha256("\n".join(sorted(record.name for record in pool.records)).encode()).hexdigest()
