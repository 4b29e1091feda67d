"""Make a data root whose validation split is whole flights of VisDrone's training folder.

Frames of one flight look alike, so a split that mixes them scores too well. The new root links to the files.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

LONGEST_HELD_OUT = 0.02  # as a share of the frames, so that no one flight decides the score


def held_out_flights(frames_by_flight: dict[str, list[Path]], share: float, seed: int) -> set[str]:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the folder VisDrone2019-DET-train")
    parser.add_argument("out", type=Path, help="the new data root, which must not exist")
    parser.add_argument("--share", type=float, default=0.1, help="of the frames to hold out (default: 0.1)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    frames_by_flight = defaultdict(list)
    for frame in sorted(args.train.absolute().glob("images/*.jpg")):
        frames_by_flight[frame.name.split("_")[0]].append(frame)  # a name starts with its flight's number
    held_out = held_out_flights(frames_by_flight, args.share, args.seed)
    if not 0 < len(held_out) < len(frames_by_flight):
        parser.error(f"{args.train}/images: its {len(frames_by_flight)} flights cannot be split at {args.share}")
    if args.out.exists() or args.out.resolve().is_relative_to(args.train.resolve()):
        parser.error(f"{args.out}: name a new folder outside the data")

    for flight, frames in frames_by_flight.items():
        split = args.out / f"VisDrone2019-DET-{'val' if flight in held_out else 'train'}"
        for frame in frames:
            for file in (frame, frame.parents[1] / "annotations" / f"{frame.stem}.txt"):
                link = split / file.parent.name / file.name
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
    count = sum(len(frames_by_flight[flight]) for flight in held_out)
    print(f"{args.out}: {count} frames of {len(held_out)} flights validate")


if __name__ == "__main__":
    main()
