"""Finding the places in a config that several parts of aerodet read."""

from typing import Any

from aerodet.trees import nodes_of, walk

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def datasets_of(cfg: Any, *loaders: str) -> list[dict]:
    """Return the innermost data sets of the named `loaders`, or of all three."""
    nodes = walk([cfg.get(name) for name in loaders or LOADERS])
    return [node for node in nodes if "type" in node and "dataset" not in node and _is_dataset(node)]


def _is_dataset(node: dict) -> bool:
    return "pipeline" in node or "ann_file" in node


def aerial_datasets(cfg: Any, *loaders: str) -> list[dict]:
    """Return those of `datasets_of` that aerodet's own readers serve."""
    return nodes_of(datasets_of(cfg, *loaders), "AerialDataset")


def classes_of(dataset: dict) -> tuple[str, ...]:
    """Return the class names in a data set's config; none if it leaves them to its files."""
    return tuple((dataset.get("metainfo") or {}).get("classes") or ())


def is_stock(cfg: Any) -> bool:
    """Return whether a config is MMYOLO's or MMDetection's own, rather than built on one of aerodet's."""
    return "runner_type" not in cfg
