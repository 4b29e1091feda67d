"""What a study's rows were run on, as every report states it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import aerodet
from aerodet.analysis.sweep.columns import Results
from aerodet.analysis.sweep.plan import Row, Study
from aerodet.spec.resume import BEST
from aerodet.trees import lookup, type_of, walk

HEADINGS = dict(
    data="Data set",
    split="Split",
    images="Images",
    protocol="Protocol",
    starting_weights="Starting weights",
    training="Training",
    scored_weights="Weights scored",
    device="Device",
    aerodet_version="aerodet",
)


def either(values: Iterable[object]) -> str:
    """Return the different ones of `values`, joined by "or"."""
    return " or ".join(dict.fromkeys(map(str, values)))


def _span(values: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys(format(value, form) for value in (min(values), max(values))))


def starting_weights(cfg: dict) -> str:
    """Return what the model of a complete config starts from, without the folders of a path."""
    if file := cfg.get("load_from") or cfg.get("weights"):
        return PurePath(file).name
    for node in walk(cfg["model"]):
        if type_of(node) == "Pretrained":
            return f"part of the model from {PurePath(node['checkpoint']).name}"
        if node.get("pretrained"):
            return f"a pretrained {node.get('model_name') or type_of(node)}"
    return "none (from scratch)"


def scored_weights(row: Row, file: str) -> str:
    """Return in words why the checkpoint `file` of a row's run may be reported, or why it should not be."""
    if file != BEST:
        return "the last"
    if row.split.weights == BEST:
        return f"the best on the {row.split.validation} split"
    return "the best on these same images, which flatters them (the last weights could not be scored)"


def planned_training(cfg: dict) -> str:
    """Return how long a complete config asks to train, and with which batch."""
    limits = dict(epochs="max_epochs", steps="max_iters", minutes="minutes")
    lengths = {unit: lookup(cfg, f"train_cfg.{key}") for unit, key in limits.items()}
    length = " or ".join(f"{value:,} {unit}" for unit, value in lengths.items() if value)
    return f"{length}, batch {lookup(cfg, 'train_dataloader.batch_size')}"


def _training(cfg: dict, runs: Sequence[dict]) -> str:
    epochs = _span([round(run["epochs"], 2) for run in runs], "g")
    parts = ["1 epoch" if epochs == "1" else f"{epochs} epochs"]
    if all("steps" in run for run in runs):
        parts.append(f"{_span([run['steps'] for run in runs], ',')} steps")
    if batch := lookup(cfg, "train_dataloader.batch_size"):
        parts.append(f"batch {batch}")
    if size := runs[0].get("size"):
        parts.append(f"{size} px")
    return ", ".join(parts)


def _version(run: dict) -> str:
    scored = run.get("aerodet_version", "0.2.0 or earlier")
    trained = run.get("trained_by", scored)
    return scored if trained == scored else f"{trained} (scored by {scored})"


def conditions_of(row: Row, runs: Sequence[dict]) -> dict[str, str]:
    """Return the conditions of a row's finished `runs`, under the keys of `HEADINGS`; none without runs."""
    if not runs:
        return {}
    scoring = dict(
        data=row.split.data,
        split=row.split.name,
        images=either(f"{run['images']:,}" for run in runs),
        protocol=either(run["protocol"] for run in runs),
    )
    if row.cfg is None:
        unknown = dict.fromkeys(("starting_weights", "training", "scored_weights", "device"), "not known")
        return scoring | unknown | dict(aerodet_version=aerodet.__version__)
    return scoring | dict(
        starting_weights=starting_weights(row.cfg),
        training=_training(row.cfg, runs),
        scored_weights=either(scored_weights(row, run.get("weights", BEST)) for run in runs),
        device=either(run.get("training_device", run["device"]) for run in runs),
        aerodet_version=either(map(_version, runs)),
    )


def describe_conditions(study: Study, results: Results) -> list[str]:
    """Return a line for each condition. Where rows differ in it, the line names them."""
    by_row = [(row, conditions_of(row, results[row.name])) for row in study.rows]
    lines = []
    for key, heading in HEADINGS.items():
        labels = defaultdict(list)
        for row, conditions in by_row:
            if conditions:
                labels[conditions[key]].append(row.label)
        if len(labels) == 1:
            lines.append(f"{heading}: {next(iter(labels))}")
        elif labels:
            lines.append(
                f"{heading}: " + "; ".join(f"{text} for {', '.join(own)}" for text, own in labels.items())
            )
    return lines
