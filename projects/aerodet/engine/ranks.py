"""Work that one rank does for all."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.dist import broadcast_object_list, is_main_process

from aerodet.errors import AerodetError


@contextmanager
def on_main_rank() -> Iterator[bool]:
    """Yields whether this is the main rank. If that one meets bad input, all raise, and none is left waiting."""
    failure: list[str | None] = [None]
    try:
        yield is_main_process()
    except AerodetError as error:
        failure = [str(error)]
    broadcast_object_list(failure)
    if failure[0]:
        raise AerodetError(failure[0])
