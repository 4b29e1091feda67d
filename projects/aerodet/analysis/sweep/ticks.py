"""The tick columns of an ablation's table: which rows have which part."""

from typing import Any

from aerodet.errors import AerodetError
from aerodet.trees import lookup, type_of, walk

MAX_FOUND = 8  # rows that add more kinds of part than this are other models, not an ablation


def _part_names(model: dict) -> list[str]:
    return [type_of(node) for node in walk(model) if type_of(node)]


def found_ticks(models: dict[str, dict], baseline: str) -> dict[str, list[str]]:
    """Return each type of part that the baseline lacks, with the rows that have it; none unless it is an ablation.

    Args:
        models: The config of each row's model, by the row's name.
    """
    families = {(type_of(model), type_of(lookup(model, "bbox_head"))) for model in models.values()}
    if baseline not in models or len(families) > 1:
        return {}
    shared = set(_part_names(models[baseline]))
    ticks: dict[str, list[str]] = {}
    for row, model in models.items():
        for part in dict.fromkeys(_part_names(model)):
            if part not in shared:
                ticks.setdefault(part, []).append(row)
    return ticks if len(ticks) <= MAX_FOUND else {}


def stated_ticks(ticks: Any, rows: list[str], where: str) -> dict[str, list[str]]:
    """Return a study's own `ticks`, or refuse them. `rows` are the study's, and `where` names the key."""
    if not isinstance(ticks, dict) or not all(isinstance(each, list | tuple) for each in ticks.values()):
        raise AerodetError(f"{where} must be a dict from each column's heading to a list of rows")
    if unknown := [name for names in ticks.values() for name in names if name not in rows]:
        raise AerodetError(f"{where} names the row {unknown[0]!r}, but there are only {', '.join(rows)}")
    return {str(heading): list(names) for heading, names in ticks.items()}
