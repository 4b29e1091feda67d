"""Work that one rank does for all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from mmengine.dist import broadcast_object_list, is_main_process

from aerodet.errors import AerodetError

T = TypeVar("T")


@contextmanager
def on_main_rank() -> Iterator[bool]:
    """Yields whether this is the main rank. If that one meets bad input, all raise, and none is left waiting."""
    failure: list[Exception | None] = [None]
    try:
        yield is_main_process()
    except (AerodetError, OSError) as error:
        failure = [error]
    broadcast_object_list(failure)
    if failure[0]:
        raise failure[0]


def decided_once(decide: Callable[[], T]) -> T:
    """Return on every rank what `decide` returns on the main one."""
    result: list[Any] = [None]
    with on_main_rank() as main:
        if main:
            result = [decide()]
    broadcast_object_list(result)
    return result[0]
