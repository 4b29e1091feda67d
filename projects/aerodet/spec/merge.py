"""Joining several of a model's classes into one, with no training."""

from collections.abc import Mapping, Sequence

from aerodet.errors import AerodetError
from aerodet.trees import listed

Merge = Mapping[str, str | Sequence[str]]  # from each new class's name to the classes that it takes in


def new_names(classes: Sequence[str], merge: Merge) -> dict[str, str]:
    """Return what each of `classes` is called after `merge`. A class that it does not name keeps its name."""
    if not isinstance(merge, Mapping):
        raise AerodetError(f"merge must be a dict such as dict(vehicle=['car', 'van']), not {merge!r}")
    renamed: dict[str, str] = {}
    for name, members in merge.items():
        if not name or not listed(members):
            raise AerodetError(f"merge needs a new name and its classes, such as vehicle=car,van; not {name!r}")
        for member in listed(members):
            if member not in classes:
                raise AerodetError(f"cannot merge {member!r}: the model has only {', '.join(classes)}")
            if renamed.setdefault(member, name) != name:
                raise AerodetError(f"cannot merge {member!r} into both {renamed[member]!r} and {name!r}")
    return {name: renamed.get(name, name) for name in classes}


def class_groups(classes: Sequence[str], merge: Merge) -> dict[str, list[int]]:
    """Return the classes after `merge`, the new ones first, each with the places in `classes` that it takes."""
    renamed = new_names(classes, merge)
    groups: dict[str, list[int]] = {name: [] for name in merge}
    for place, name in enumerate(classes):
        groups.setdefault(renamed[name], []).append(place)
    return groups
