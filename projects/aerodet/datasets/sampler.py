"""The order of training samples, and all that is random about each."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from mmengine.dataset import DefaultSampler
from mmyolo.registry import DATA_SAMPLERS


class SampleIndex(int):
    """An image's index that also fixes its sample, whichever worker makes it and however often a run resumes.

    To a data set that knows nothing of seeds, it is the plain index.
    """

    seed: tuple[int, int, int]
    mosaic: bool
    batch_draw: float | None = None  # a random number below 1 that its whole batch shares, if batches are known
    batch_has_mosaic: bool = False  # whether any sample of its batch has, if batches are known

    @classmethod
    def of(cls, image: int, seed: tuple[int, int, int], mosaic: bool) -> "SampleIndex":
        """Return the index `image`, with the seed of its augmentation and whether mosaic is on."""
        index = cls(image)
        index.seed, index.mosaic = seed, mosaic
        return index


@DATA_SAMPLERS.register_module()
class TicketSampler(DefaultSampler):
    """MMEngine's default order, with a `SampleIndex` for each sample.

    Args:
        repeats: How often an epoch draws each image, for pipelines whose samples show only a part of one.
    """

    def __init__(self, *args: Any, repeats: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.repeats = repeats
        self._batch_size = self._first = 0
        self._mosaic_epochs = math.inf

    def follow_batches(self, batch_size: int, first: int) -> None:
        """Note that a batch is `batch_size` consecutive samples, and begin each epoch at the batch `first`."""
        self._batch_size, self._first = batch_size, first * batch_size

    def close_mosaic_after(self, epochs: float) -> None:
        """Turn mosaic off from that point of the run on, however far ahead the workers have read."""
        self._mosaic_epochs = epochs

    def __len__(self) -> int:
        return self.num_samples * self.repeats

    def _has_mosaic(self, position: int) -> bool:
        return self.epoch + position / len(self) < self._mosaic_epochs - 1e-9

    def __iter__(self) -> Iterator[int]:
        images = list(super().__iter__()) * self.repeats
        draws = np.random.default_rng((self.seed, self.epoch)).random(len(images)).tolist()  # alike on all ranks
        for position in range(self._first, len(images)):
            seed = (self.seed, self.epoch, position * self.world_size + self.rank)
            index = SampleIndex.of(images[position], seed, self._has_mosaic(position))
            if self._batch_size:
                index.batch_draw = draws[position // self._batch_size]
                index.batch_has_mosaic = self._has_mosaic(position - position % self._batch_size)
            yield index
