"""Running the stages of a job side by side, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
_END: Any = object()


def batched(items: Iterable[T], count: int) -> Iterator[list[T]]:
    """Yield `items` in lists of `count`; the last may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, count)):
        yield batch
        del batch


def read_ahead(items: Iterable[T], depth: int = 2) -> Iterator[T]:
    """Yield the same items, made by another thread up to `depth` ahead. Its errors are raised here."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as thread:
        pending = deque(thread.submit(next, iterator, _END) for _ in range(depth))
        while (item := pending.popleft().result()) is not _END:
            pending.append(thread.submit(next, iterator, _END))
            yield item
