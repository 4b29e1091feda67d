"""The config of a trained model: its own, or one that the user names, with what the model must keep."""

from pathlib import Path
from typing import Any

import aerodet
from aerodet.compat.config_paths import CONFIG_DIR
from aerodet.datasets.source import data_roots
from aerodet.errors import AerodetError
from aerodet.spec.config import Completed, Draft, complete
from aerodet.spec.model import ModelSpec
from aerodet.spec.options import READ_KEYS, SPEED_KEYS, TRAINING_KEYS
from aerodet.spec.sections import aerial_datasets, classes_of, datasets_of
from aerodet.spec.settings import SETTINGS, absolute_root, comes_in_scales
from aerodet.trees import differences, leaves, lookup, nodes_of, same
from aerodet.weights.meta import RELEASES_BEFORE_0_3, Meta

# These say how one command was started, and are no part of the recipe.
INVOCATION_KEYS = ("work_dir", "load_from", "resume", "launcher", "device", "custom_imports")


def resolved(data_root: Any) -> list[Path]:
    """Return the folders of a `data_root`, if any, with links resolved."""
    return [root.resolve() for root in data_roots(absolute_root(data_root))] if data_root else []


def roots_of(cfg: dict, loader: str = "train_dataloader") -> list[Path]:
    """Return the data folders that the `loader` of a complete config reads."""
    return resolved(next((dataset.get("data_root") for dataset in datasets_of(cfg, loader)), None))


def meta_of(info: ModelSpec) -> Meta:
    """Return what an export's `info` says, in the form in which a checkpoint says it."""
    return Meta(
        config_data=info.as_config(),
        classes=tuple(info.classes),
        history=info.history,
        frame_sides=info.frame_sides,
        object_sides=info.object_sides,
        conf=info.conf,
    )


def own_draft(meta: Meta, named: Draft | None) -> Draft:
    """Return the complete config in a checkpoint, with nothing left in it that belongs to the command that ran."""
    values = {key: value for key, value in (meta.config_data or {}).items() if key not in INVOCATION_KEYS}
    if named:
        values |= {key: value for key, value in named.merged.items() if key == "custom_imports"}
    if meta.aerodet_version in RELEASES_BEFORE_0_3:
        values.pop("param_scheduler", None)  # these never stepped it
    return Draft(meta.config_name or "the model's config", values)


def edits_since(meta: Meta, named: Draft) -> dict[str, Any] | None:
    """Return the overrides by which `named` differs from the config file that a run began with.

    None means that this cannot be told. What a release changes in its own configs is no edit.
    """
    same_name = named.name == meta.config_name
    if same_name and named.path and named.path.resolve().is_relative_to(CONFIG_DIR.resolve()):
        return {}
    if meta.config_as_read is None or meta.aerodet_version != aerodet.__version__:
        return None
    now = {key: value for key, value in named.merged.items() if key in READ_KEYS and key not in INVOCATION_KEYS}
    if "applied_settings" not in named.values:
        now = {key: value for key, value in now.items() if key not in SETTINGS}
    edits = differences(meta.config_as_read, now)
    return {key: value for key, value in edits.items() if not same(value, lookup(meta.config_data, key))}


def _without_training_options(options: dict[str, Any], trained_with: dict) -> tuple[dict[str, Any], list[str]]:
    """A test refuses an option of training, unless it is true of the model or cannot change a score."""
    kept, idle = {}, []
    for key, value in options.items():
        then = trained_with.get("applied_settings", {}) if key in SETTINGS else trained_with
        harmless = (*SPEED_KEYS, "batch_size", "val_interval")
        if key.partition(".")[0] not in TRAINING_KEYS:
            kept[key] = value
        elif all(leaf.endswith(harmless) or same(each, lookup(then, leaf)) for leaf, each in leaves({key: value})):
            idle.append(key)
        else:
            instead = f" Did you mean test_{key.removeprefix('val_')}?" if key.startswith("val_") else ""
            raise AerodetError(f"a test does not read the option {key}, which is for training.{instead}")
    return kept, [f"These options are for training, and change nothing here: {', '.join(idle)}"] if idle else []


def _inherited(named: Draft, meta: Meta, options: dict[str, Any]) -> dict[str, Any]:
    """The settings of a model's training that neither another config nor an option sets."""
    trained_with, values = (meta.config_data or {}).get("applied_settings", {}), named.merged
    own = values if "applied_settings" in values else {}  # in a stock config, these names are mere variables
    names = ["model_scale"] if comes_in_scales(values) else []
    if nodes_of(values.get("test_dataloader"), "FitImage"):
        names.append("image_size")
    if aerial_datasets(values):
        names += ["tile", "pixel_range", "bands"]
    given = options.get("data_root") or own.get("data_root")
    roots = resolved(given) if given else roots_of(values, "test_dataloader")
    absent = not given and bool(roots) and not any(root.exists() for root in roots)
    same_data = roots == roots_of(meta.config_data or {}) and bool(given or aerial_datasets(values))
    if (absent or same_data) and not any(key.endswith(".data_root") for key in options):
        names += ["data_root", "data_format", "protocols"]
    return {name: trained_with[name] for name in names if name in trained_with and own.get(name) is None}


def trained_config(
    meta: Meta, path: Path, named: Draft | None, options: dict[str, Any], with_data: bool
) -> Completed:
    """Return the complete config by which the model at `path` is run.

    That is the model's own, also where `named` is the file that it came from, whose later edits then count. Any
    other config takes the model's classes, and the settings of its training that it leaves open.

    Args:
        with_data: Fit the config to the data that is to be scored.
    """
    own = meta.config_data
    if named is None and not own:
        raise AerodetError(f"{path}: was not saved by aerodet; name its config with --config")
    options, notes = _without_training_options(options, own or {})
    edits = edits_since(meta, named) if named and own and named.name == meta.config_name else None
    is_own = named is None or edits is not None
    if is_own:
        draft, first = own_draft(meta, named), edits or {}
        if resolved(options.get("data_root")) == roots_of(draft.values) and "data_format" not in options:
            options = {key: value for key, value in options.items() if key != "data_root"}
    else:
        assert named is not None
        draft, first = named, _inherited(named, meta, options)
    if meta.classes and (is_own or draft.merged.get("classes") is None):
        first = dict(classes=meta.classes) | first
    done = complete(draft, [first, options], "test" if with_data else None, trained=is_own)
    wanted = next(map(classes_of, datasets_of(done.cfg, "test_dataloader")), ())
    if meta.classes and wanted and wanted != meta.classes:
        raise AerodetError(f"{path}: was trained on the classes {meta.classes}, but the config has {wanted}")
    return Completed(done.cfg, notes + done.notes)
