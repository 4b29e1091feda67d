"""Make a data root whose validation split is whole flights of VisDrone's training folder.

Frames of one flight look alike, so a split that mixes them scores too well. The new root links to the files.
"""

import argparse
import random
import sys
from collections import defaultdict
from pathlib import Path

from aerodet.console import guarded
from aerodet.datasets.formats.common import label_files, named_images
from aerodet.datasets.formats.folders import child
from aerodet.errors import AerodetError

LONGEST_HELD_OUT = 0.02  # as a share of the frames, so that no one flight decides the score


def held_out_flights(frames_by_flight: dict[str, list[str]], share: float, seed: int) -> set[str]:
    """Return short flights, chosen at random, that together hold about `share` of the frames."""
    total = sum(len(frames) for frames in frames_by_flight.values())
    flights = sorted(frames_by_flight)
    random.Random(seed).shuffle(flights)
    chosen, count = set(), 0
    for flight in flights:
        length = len(frames_by_flight[flight])
        if count < share * total and length <= max(LONGEST_HELD_OUT * total, 1):
            chosen.add(flight)
            count += length
    return chosen


def link_splits(train: Path, out: Path, share: float, seed: int) -> None:
    """Link each frame of the folder `train`, and its labels, into the train or the val split of `out`."""
    if out.exists() or out.resolve().is_relative_to(train.resolve()):
        raise AerodetError(f"{out}: name a new folder outside the data")
    image_folder, label_folder = child(train, "images"), child(train, "annotations")
    if not image_folder or not label_folder:
        raise AerodetError(f"{train}: needs the folders images and annotations")
    images, labels = dict(named_images(image_folder)), label_files(label_folder, ".txt")
    frames_by_flight = defaultdict(list)
    for name in images:
        frames_by_flight[name.split("_")[0]].append(name)  # a name starts with its flight's number
    held_out = held_out_flights(frames_by_flight, share, seed)
    if not 0 < len(held_out) < len(frames_by_flight):
        raise AerodetError(f"{image_folder}: its {len(frames_by_flight)} flights cannot be split at {share}")

    for flight, names in frames_by_flight.items():
        split = out / f"VisDrone2019-DET-{'val' if flight in held_out else 'train'}"
        for name in names:
            for folder, file in (("images", images[name]), ("annotations", labels.get(name.lower()))):
                if file:
                    link = split / folder / f"{name}{file.suffix}"
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(file.absolute())
    count = sum(len(frames_by_flight[flight]) for flight in held_out)
    print(f"{out}: {count} frames of {len(held_out)} flights validate")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the folder VisDrone2019-DET-train")
    parser.add_argument("out", type=Path, help="the new data root, which must not exist")
    parser.add_argument("--share", type=float, default=0.1, help="of the frames to hold out (default: 0.1)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sys.exit(guarded(lambda: link_splits(args.train, args.out, args.share, args.seed)))
