"""Which images a model has been trained on, and which its run held out."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aerodet.datasets.identity import FINGERPRINT_BYTES, file_hashes, fingerprints, is_among
from aerodet.datasets.records import Record, Split
from aerodet.datasets.splits import in_proportion, shuffle_key


def _as_text(prints: np.ndarray) -> str:
    return base64.b64encode(prints.tobytes()).decode()


def encode(records: Sequence[Record]) -> str:
    """Return the fingerprints of `records` as text."""
    return _as_text(fingerprints(records))


def _decode(*texts: str) -> np.ndarray:
    return np.frombuffer(b"".join(map(base64.b64decode, texts)), np.uint8).reshape(-1, FINGERPRINT_BYTES)


def holds_exactly(split: Split, text: str) -> bool:
    """Return whether the files of `split` are those that `encode` put into `text`, in any order."""
    return sorted(file_hashes(fingerprints(split.records))) == sorted(file_hashes(_decode(text)))


def only(split: Split, text: str) -> Split:
    """Return `split` with only the images that `encode` put into `text`."""
    prints, wanted = fingerprints(split.records), _decode(text)
    # A picture stands for a wanted file only if that file itself is gone.
    gone = wanted[~np.isin(file_hashes(wanted), file_hashes(prints))]
    keep = np.isin(file_hashes(prints), file_hashes(wanted)) | is_among(prints, gone)
    return replace(split, records=[record for record, kept in zip(split.records, keep) if kept])


@dataclass(frozen=True)
class History:
    """Fingerprints as `encode` gives them.

    Args:
        train, val: The run's own splits.
        earlier: What its starting weights, or an earlier leg of the run, had been trained on besides.
        dealt_from: All that versions before 0.3 recorded, and only where they made the split: see `migrated`.
    """

    train: str = ""
    val: str = ""
    earlier: str = ""
    dealt_from: str | None = None

    @property
    def trained_on(self) -> str:
        """All images that the weights have been trained on."""
        return _as_text(np.unique(_decode(self.train, self.earlier), axis=0))

    def followed_by(self, train: Split) -> "History":
        """Return the history of these weights once they have gone on to train on `train`."""
        before, now = _decode(self.trained_on), fingerprints(train.records)
        earlier = before[~np.isin(file_hashes(before), file_hashes(now))]
        return History(_as_text(now), earlier=_as_text(earlier))

    def unseen(self, split: Split) -> Split:
        """Return `split` without the images that the weights have been trained on."""
        if not self.train and not self.earlier:
            return split
        seen = is_among(fingerprints(split.records), _decode(self.train, self.earlier))
        return replace(split, records=[record for record, was_seen in zip(split.records, seen) if not was_seen])

    def migrated(self, pool: Split, seed: int) -> "History":
        """Return this with the splits that `dealt_from` points to in `pool`, if that is the same data.

        `dealt_from` is a hash of the pool's names; then, from 0.2 on, the shuffle key of the last training image
        and hashes of the names, sizes and boxes of up to 64 images.
        """
        names_hash, *rest = (self.dealt_from or "").split(" ")
        names = "\n".join(sorted(record.name for record in pool.records))
        samples = (f"{r.name} {r.width} {r.height}".encode() + r.boxes.tobytes() for r in pool.records)
        same_names = hashlib.sha256(names.encode()).hexdigest() == names_hash
        if rest and (same_names or any(hashlib.sha256(text).hexdigest()[:12] in rest[1:] for text in samples)):
            last = rest[0]
        elif same_names:
            last = max(shuffle_key(record, seed) for record in in_proportion(pool, "train", (8, 2), seed).records)
        else:
            return History()
        train = [record for record in pool.records if shuffle_key(record, seed) <= last]
        val = [record for record in pool.records if shuffle_key(record, seed) > last]
        return History(encode(train), encode(val))
