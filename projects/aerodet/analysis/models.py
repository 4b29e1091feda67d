"""Several models named on one command line, and their pictures side by side."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aerodet.errors import AerodetError
from aerodet.media.drawing import side_by_side, titled
from aerodet.media.figures import save_panels
from aerodet.media.images import fit, write_image

PICTURE_SUFFIXES = (".jpg", ".pdf")
_PIXELS_ACROSS_A_PAGE = 2800  # 400 an inch


def distinct_names(models: Sequence[Path]) -> list[str]:
    """Return each path without the folders that all share."""
    paths = [model.absolute() for model in models]
    shared = Path(os.path.commonpath([path.parent.parent for path in paths]))
    return [path.relative_to(shared).as_posix() for path in paths]


def captions_of(models: Sequence[Path], captions: Sequence[str]) -> list[str]:
    """Return what pictures call each model: the user's `captions`, or without any, its `distinct_names`."""
    if captions and len(captions) != len(models):
        raise AerodetError(f"--captions takes one for each of the {len(models)} models, not {len(captions)}")
    return list(captions) or distinct_names(models)


def save_picture(stem: Path, panels: Sequence[np.ndarray], captions: Sequence[str]) -> None:
    """Save BGR `panels` side by side with their captions, as `stem` with each of `PICTURE_SUFFIXES` added."""
    jpeg, pdf = (stem.with_name(stem.name + suffix) for suffix in PICTURE_SUFFIXES)
    write_image(jpeg, side_by_side(list(map(titled, panels, captions))))
    long_side = min(max(panels[0].shape), _PIXELS_ACROSS_A_PAGE // min(len(panels), 3))
    save_panels(pdf, [fit(panel, long_side) for panel in panels], captions)


def paired_configs(models: Sequence[Path], configs: Sequence[str]) -> list[tuple[Path, str | None]]:
    """Return each model with its entry of `configs`, or with None where it uses the config that it carries."""
    if configs and len(configs) != len(models):
        raise AerodetError(f"--config takes one config for each of the {len(models)} models; 'none' uses its own")
    return [
        (model, None if config == "none" else config)
        for model, config in zip(models, configs or ["none"] * len(models))
    ]
