"""The order of training samples, and all that is random about each."""

from collections.abc import Iterator
from typing import NamedTuple

from mmengine.dataset import DefaultSampler
from mmyolo.registry import DATA_SAMPLERS


class Ticket(NamedTuple):
    """Fixes a sample, whichever worker makes it and however often the run was resumed."""

    image: int
    seed: tuple[int, int, int]
    mosaic: bool


@DATA_SAMPLERS.register_module()
class TicketSampler(DefaultSampler):
    """It runs in the main process, so a change of `mosaic` reaches even persistent workers."""

    mosaic = True
    skip = 0  # samples of this epoch that the rank trained on before a resume

    def __iter__(self) -> Iterator[Ticket]:
        for position, index in enumerate(super().__iter__()):
            if position >= self.skip:
                yield Ticket(index, (self.seed, self.epoch, position * self.world_size + self.rank), self.mosaic)
