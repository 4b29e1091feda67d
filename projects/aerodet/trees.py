"""Configs as plain trees."""

from collections.abc import Iterator, Sequence
from typing import Any


def walk(node: Any) -> Iterator[dict]:
    """Every dict in a tree of dicts and lists."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from walk(child)


def listed(value: str | Sequence[str] | None) -> list[str]:
    """A config value that may be one name or several."""
    return [value] if isinstance(value, str) else list(value or ())
