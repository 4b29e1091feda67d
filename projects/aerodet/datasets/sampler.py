"""The order of training samples, and all that is random about each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mmengine.dataset import DefaultSampler
from mmyolo.registry import DATA_SAMPLERS


class Ticket(NamedTuple):
    """Fixes a sample, whichever worker makes it and however often the run was resumed."""

    image: int
    seed: tuple[int, int, int]
    mosaic: bool


@DATA_SAMPLERS.register_module()
class TicketSampler(DefaultSampler):
    """It runs in the main process, so a change of `mosaic` reaches even persistent workers.

    An epoch draws each image `repeats` times, for pipelines whose samples show only a part of one.
    """

    mosaic = True
    skip = 0  # samples of this epoch that the rank trained on before a resume

    def __init__(self, *args: Any, repeats: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.repeats = repeats

    def __len__(self) -> int:
        return self.num_samples * self.repeats

    def __iter__(self) -> Iterator[Ticket]:
        for position, index in enumerate(list(super().__iter__()) * self.repeats):
            if position >= self.skip:
                yield Ticket(index, (self.seed, self.epoch, position * self.world_size + self.rank), self.mosaic)
