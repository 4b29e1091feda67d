"""Fitting a config to the folder that `--data` names."""

from pathlib import Path

from mmengine.config import Config
from mmengine.dist import is_main_process

from aerodet.config import datasets_of
from aerodet.datasets.layout import Layout, discover
from aerodet.datasets.records import raise_errors
from aerodet.datasets.source import Source
from aerodet.errors import AerodetError
from aerodet.evaluation.protocols import fitting_protocols
from aerodet.trees import listed


def fit_to_data(cfg: Config, for_test: bool = False, quiet: bool = False) -> Layout | None:
    """Unless the folder holds the data set that `cfg` is for, take its format, classes and protocols instead.

    Settings that were given stay as they are. This comes before `apply_settings`.
    """
    datasets = [dataset for dataset in datasets_of(cfg) if dataset.get("type") == "AerialDataset"]
    if cfg.get("data_root") is None or not datasets:
        return None
    first, root = datasets[0], Path(str(cfg.data_root)).expanduser().absolute()
    if Source(**Source.keys_of(first)).has_files(root):
        return None
    layout = discover(root, cfg.get("data_format"))
    cfg.data_format = layout.format
    if layout.format == first.get("format") == "visdrone":  # its classes are fixed
        return layout
    preferred = "val" if for_test else "train"
    split = layout.readers[layout.pool or (preferred if preferred in layout.readers else layout.splits[0])]()
    raise_errors(split.problems)
    expected = set((first.get("metainfo") or {}).get("classes", ()))
    present = {first.get("rename", {}).get(name, name) for name in split.classes}
    foreign = layout.format != first.get("format") or not expected or not expected <= present
    for dataset in datasets:
        for key in ("ann_file", "data_prefix", *["rename"] * foreign):
            dataset.pop(key, None)
        if foreign and not dataset.get("resplit"):
            dataset.pop("whole", None)
            dataset["split"] = "val" if dataset.get("test_mode") else "train"
    if foreign:
        if not split.classes and not for_test:
            raise AerodetError(f"{split.source}: has no labelled objects")
        cfg.classes = cfg.get("classes") or split.classes
        cfg.protocols = cfg.get("protocols") or fitting_protocols(layout.format, split)
        if is_main_process() and not quiet:
            names, protocols = listed(cfg.classes), listed(cfg.protocols)
            print(f"Found {layout.format} data with the splits {', '.join(layout.splits)} in {layout.root}")
            print(f"Classes: {', '.join(map(str, names))}. Protocols: {', '.join(protocols)}.", flush=True)
    return layout
