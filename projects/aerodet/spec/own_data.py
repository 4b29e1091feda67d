"""Fitting a config to the folder that `--data` names."""

from aerodet.datasets.layout import discover
from aerodet.datasets.records import join, raise_errors
from aerodet.datasets.source import Source, data_roots
from aerodet.errors import AerodetError
from aerodet.evaluation.protocols import fitting_protocols
from aerodet.spec.sections import aerial_datasets, classes_of
from aerodet.trees import listed


def fit_to_data(cfg: dict, for_test: bool, trained: bool) -> list[str]:
    """Unless `data_root` holds the data set that `cfg` is for, take its format, classes and protocols instead.

    Settings that have a value keep it. The others are given one, and are not yet applied.

    Args:
        for_test: Look at the images to score rather than at those to train on.
        trained: The config is a trained model's own, so a folder may lack some of its classes.

    Returns:
        Lines that say what was found, if it is other data.
    """
    datasets = aerial_datasets(cfg)
    if cfg.get("data_root") is None or not datasets:
        return []
    first, roots = datasets[0], data_roots(cfg["data_root"])
    if len(roots) == 1 and Source.of(first).has_files(roots[0]):
        return []
    layouts = [discover(root, cfg.get("data_format")) for root in roots]
    formats = {layout.format for layout in layouts}
    format = layouts[0].format if len(formats) == 1 else None
    configured, cfg["data_format"] = first.get("format"), format
    for dataset in datasets:
        dataset["format"] = format
    if format == configured == "visdrone":  # whose classes are fixed
        return []

    preferred, parts = "val" if for_test else "train", []
    for layout in layouts:
        parts.append(
            layout.readers[layout.pool or (preferred if preferred in layout.readers else layout.splits[0])]()
        )
    split = parts[0] if len(parts) == 1 else join(parts, roots[0])
    raise_errors(split.problems)
    present = {first.get("rename", {}).get(name, name) for name in split.classes}
    has_classes = trained or (bool(classes_of(first)) and present.issuperset(classes_of(first)))
    for dataset in datasets:
        dataset.pop("ann_file", None)
        dataset.pop("data_prefix", None)
    if format == configured and has_classes and len(roots) == 1:
        return []

    for dataset in datasets:
        if not trained:
            dataset.pop("rename", None)
        if not dataset.get("resplit"):
            dataset.pop("whole", None)
            dataset["split"] = "val" if dataset.get("test_mode") else "train"
    if not split.classes and not for_test:
        raise AerodetError(f"{split.source}: has no labelled objects")
    cfg["classes"] = cfg.get("classes") or split.classes
    cfg["protocols"] = cfg.get("protocols") or fitting_protocols(format or "coco", split)
    found = [
        f"Found {each.format} data with the splits {', '.join(each.splits)} in {each.root}" for each in layouts
    ]
    names, protocols = (", ".join(map(str, listed(cfg[key]))) for key in ("classes", "protocols"))
    return [*found, f"Classes: {names}. Protocols: {protocols}."]
