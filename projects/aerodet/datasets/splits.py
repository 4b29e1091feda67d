"""Seeded splits, for data that has none."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from aerodet.datasets.layout import Layout
from aerodet.datasets.near_duplicates import near_duplicate_groups
from aerodet.datasets.records import Record, Split, join, raise_errors
from aerodet.errors import AerodetError

HELD_OUT_SHARE = 0.2


def shuffle_key(record: Record, seed: int) -> str:
    """Return an image's place in the shuffle of that seed. Training takes the lowest."""
    return hashlib.sha256(f"{seed}/{record.name}".encode()).hexdigest()


def _subset(pool: Split, places: Sequence[int], made_by: str) -> Split:
    return replace(pool, records=[pool.records[place] for place in sorted(places)], made_by=made_by)


def in_proportion(pool: Split, split: str, shares: Sequence[float], seed: int) -> Split:
    """Return the train, val or test part of a shuffle that depends on the seed and the images' names alone."""
    names, ratio = ("train", "val", "test")[: len(shares)], ":".join(map(str, shares))
    if split not in names:
        raise AerodetError(f"{pool.source}: a {ratio} split has no {split} part")
    count = len(pool.records)
    order = sorted(range(count), key=lambda place: shuffle_key(pool.records[place], seed))
    bounds = [0, *accumulate(int(count * share // sum(shares)) for share in shares[:-1]), count]
    chosen = order[bounds[names.index(split)] : bounds[names.index(split) + 1]]
    if not chosen:
        raise_errors(pool.problems)
        raise AerodetError(f"{pool.source}: {count} images are too few to make a {split} split from")
    return _subset(pool, chosen, f"{split} part of a {ratio} split by seed {seed}")


def hold_out(pool: Split, split: str, seed: int) -> Split:
    """Return the train or the val part of `pool`. The val part is a fifth, in whole groups of near duplicates.

    Where nearly all images are one group, as in a single video, the end of that group fills it.
    """
    count = len(pool.records)
    wanted = count - int(count * (1 - HELD_OUT_SHARE) + 1e-9) if count > 1 else 0
    groups = near_duplicate_groups(pool.records) if count else []
    groups.sort(key=lambda group: min(shuffle_key(pool.records[place], seed) for place in group), reverse=True)
    held: list[int] = []
    kept = []
    for group in groups:
        # A group is held out if that brings the part nearer to its size.
        if len(held) + len(group) / 2 < wanted:
            held += group
        else:
            kept.append(group)
    made_by = f"{split} part of a 8:2 split by seed {seed}"
    if len(held) < wanted / 2 and len(kept) > 1:
        held.extend(sorted(kept, key=len)[0])
    elif len(held) < wanted / 2:
        held += kept[0][len(held) - wanted :]
        made_by += "; its frames are nearly all alike, so the last of them validate"
    elif len(groups) < count:
        made_by += ", with near duplicates kept together"
    return _subset(pool, held if split == "val" else list(set(range(count)) - set(held)), made_by)


def read_pool(layout: Layout) -> Split:
    """Return all the labelled images of a folder, whatever split they are in."""
    parts = [layout.readers[name]() for name in (["all"] if "all" in layout.readers else layout.splits)]
    return join([part for part in parts if part.labelled], layout.root)


def read_split(layout: Layout, split: str, resplit: Sequence[float] | None = None, seed: int = 0) -> Split:
    """Return the split of that name, which is made by `seed` if the folder has no validation split.

    With `resplit`, all labelled images are divided into train, val and test in those proportions instead.
    """
    if resplit:
        return in_proportion(read_pool(layout), split, resplit, seed)
    if layout.pool and split in ("train", "val"):
        if split == "val" and "val" in layout.readers:  # beside trainval, which includes it
            raise AerodetError(f"{layout.root}: has val and trainval splits, but no train split")
        return hold_out(layout.readers[layout.pool](), split, seed)
    if split not in layout.readers:
        raise AerodetError(f"{layout.root}: has no {split} split, only {', '.join(layout.splits)}")
    return layout.readers[split]()
