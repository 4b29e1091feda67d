"""Several models named on one command line."""

import os
from collections.abc import Sequence
from pathlib import Path

from aerodet.errors import AerodetError


def distinct_names(models: Sequence[Path]) -> list[str]:
    """Each path without the folders that all share."""
    paths = [model.absolute() for model in models]
    shared = Path(os.path.commonpath([path.parent.parent for path in paths]))
    return [path.relative_to(shared).as_posix() for path in paths]


def paired_configs(models: Sequence[Path], configs: Sequence[str]) -> list[tuple[Path, str | None]]:
    if configs and len(configs) != len(models):
        raise AerodetError(f"--config takes one config for each of the {len(models)} models; 'none' uses its own")
    return [
        (model, None if config == "none" else config)
        for model, config in zip(models, configs or ["none"] * len(models))
    ]
