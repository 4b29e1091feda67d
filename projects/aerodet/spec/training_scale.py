"""The scale at which to train, where the usual size suits neither very large frames nor the starting weights."""

from typing import Any

import numpy as np

from aerodet.datasets.records import Split
from aerodet.media.images import SIZE_DIVISOR
from aerodet.spec.model import network_size
from aerodet.spec.object_sizes import object_sides
from aerodet.spec.settings import CROPPING_STEPS
from aerodet.trees import lookup, nodes_of, type_of

USUAL_SIZE = 640
LARGE_FRAME = 2048  # above VisDrone's frames, which the papers shrink to the usual size
SMALLEST_MEDIAN, WANTED_MEDIAN = 12, 16  # of the objects' long sides; VisDrone's is about 14 at the usual size
LARGEST_WHOLE_FRAME = 2560  # that validation looks at without tiles


def _is_left_open(cfg: dict) -> bool:
    steps = nodes_of(cfg, "FitImage", *CROPPING_STEPS)
    usual = all(step.get("size", USUAL_SIZE) == USUAL_SIZE and not step.get("native") for step in steps)
    loops = {type_of(cfg.get(key)) for key in ("val_cfg", "test_cfg")}
    given = cfg["applied_settings"].keys() & {"image_size", "tile"}
    return usual and not given and loops <= {"", "ValLoop", "TestLoop"}


def starting_scale(cfg: dict, train: Split, start: dict) -> tuple[dict[str, Any], str] | None:
    """Return the options that keep the larger size of the starting weights, and a sentence that says so.

    Frames are not enlarged for it. None means that the complete config `cfg` keeps its size.

    Args:
        start: The config that the starting weights were trained with.
    """
    frame = int(np.median([record.long_side for record in train.records])) // SIZE_DIVISOR * SIZE_DIVISOR
    size = min(network_size(start) or USUAL_SIZE, frame)
    if size <= USUAL_SIZE or not _is_left_open(cfg):
        return None
    said = f"The starting weights are made for more than {USUAL_SIZE} px, so the run uses image_size={size}."
    return dict(image_size=size), f"{said} Setting it or --tile overrules."


def fitting_scale(cfg: dict, train: Split) -> tuple[dict[str, Any], str] | None:
    """Return the options under which the objects of `train` can be learnt, and a sentence that says so.

    None means that the complete config `cfg` fits them, or sets a size itself.
    """
    frames = np.array([record.long_side for record in train.records])
    areas = np.array([record.width * record.height for record in train.records])
    frame = float(np.median(frames))
    is_large = frame > LARGE_FRAME or np.median(areas) > LARGE_FRAME**2 * 3 / 4
    if not is_large or not _is_left_open(cfg):
        return None
    sides = object_sides(cfg, train)
    if sides is None or (median := float(np.median(sides))) >= SMALLEST_MEDIAN:
        return None
    why = f"At {USUAL_SIZE} px, half of the objects in these {frame:,.0f} px frames are under {median:.1f} px"
    size = min(USUAL_SIZE * WANTED_MEDIAN / median, frame)
    windows = bool(nodes_of(cfg["train_dataloader"], "ObjectCrop"))  # whose cost does not grow with the size
    if windows and size <= LARGEST_WHOLE_FRAME and np.percentile(frames, 95) <= 1.5 * frame:
        options: dict[str, Any] = dict(image_size=round(size / SIZE_DIVISOR) * SIZE_DIVISOR)
        return (
            options,
            f"{why}, so the run uses image_size={options['image_size']}. Setting it or --tile overrules.",
        )
    options = dict(tile=USUAL_SIZE)
    if type_of(sampler := lookup(cfg, "train_dataloader.sampler")) == "TicketSampler":
        # An epoch sees as much of an orthophoto as it would of the same ground in ordinary frames.
        pixels = areas.mean()
        options["train_dataloader.sampler.repeats"] = sampler.get("repeats", 1) * max(int(pixels / 3840**2), 1)
    return options, f"{why}, so the run uses --tile {USUAL_SIZE}, at their own resolution. --tile 0 overrules."
