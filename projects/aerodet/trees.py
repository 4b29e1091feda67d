"""Configs as plain trees of dicts and lists."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from aerodet.errors import AerodetError

DELETE = "_delete_"  # in an override, MMEngine's mark for a dict that replaces another rather than updates it


def walk(node: Any) -> Iterator[dict]:
    """Yield every dict in a tree of dicts and lists."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from walk(child)


def listed(value: str | Sequence[str] | None) -> list[str]:
    """Return a config value that may be one name or several as a list."""
    return [value] if isinstance(value, str) else list(value or ())


def type_of(node: Any) -> str:
    """Return the name of the part that `node` configures, without its scope; empty if it names none."""
    return str(node.get("type") or "").rpartition(".")[2] if isinstance(node, dict) else ""


def nodes_of(tree: Any, *types: str) -> list[dict]:
    """Return the dicts in `tree` that configure one of `types`."""
    return [node for node in walk(tree) if type_of(node) in types]


def lookup(tree: Any, key: str) -> Any:
    """Return the value at a dotted `key`, or None."""
    for name in key.split("."):
        if isinstance(tree, list | tuple):
            tree = dict(zip(map(str, range(len(tree))), tree))
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree


def _merged(old: Any, names: list[str], value: Any, key: str) -> Any:
    if not names:
        if not isinstance(value, dict):
            return copy.deepcopy(value)
        merged = old if isinstance(old, dict | list | tuple) and not value.get(DELETE) else {}
        for name, child in value.items():
            merged = merged if name == DELETE else _merged(merged, [name], child, key)
        return merged
    name, *rest = names
    if isinstance(old, list | tuple):
        if not str(name).isdigit() or int(name) >= len(old):
            raise AerodetError(f"{key}: {name!r} is no place in a list of {len(old)}, which counts from 0")
        items = list(old)
        items[int(name)] = _merged(items[int(name)], rest, value, key)
        return type(old)(items)
    if old is not None and not isinstance(old, dict):
        raise AerodetError(f"{key}: the value {old!r} has no key {name!r}")
    return {**(old or {}), name: _merged((old or {}).get(name), rest, value, key)}


def merge(tree: dict, overrides: dict[str, Any]) -> None:
    """Apply `overrides` to `tree` in place, as MMEngine does. Keys may have dots, and numbers index lists."""
    for key, value in overrides.items():
        tree.update(_merged(tree, key.split("."), value, key))


def leaves(tree: dict, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of all that is not a dict, without looking into lists."""
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        elif name != DELETE:
            yield f"{prefix}{name}", value


def same(first: Any, second: Any) -> bool:
    """Return whether two trees are equal, taking a tuple for a list."""
    if isinstance(first, dict) and isinstance(second, dict):
        keys = first.keys() - {DELETE}
        return keys == second.keys() - {DELETE} and all(same(first[key], second[key]) for key in keys)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return first == second


def differences(old: dict, new: dict, prefix: str = "") -> dict[str, Any]:
    """Return the overrides that give `old` the values of `new`."""
    found: dict[str, Any] = {}
    for name, value in new.items():
        before, key = old.get(name), f"{prefix}{name}"
        if isinstance(before, dict) and isinstance(value, dict) and before.keys() <= value.keys():
            found |= differences(before, value, f"{key}.")
        elif not same(before, value):
            found[key] = {**value, DELETE: True} if isinstance(value, dict) else value
    return found
