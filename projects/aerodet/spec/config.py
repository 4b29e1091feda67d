"""Finding and reading configs, and completing one with its overrides and settings."""

import ast
import copy
import difflib
import pprint
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from aerodet.compat.config_paths import CONFIG_DIR, PACKAGES, config_folder
from aerodet.errors import AerodetError
from aerodet.files import write_text
from aerodet.spec import stock
from aerodet.spec.options import check_options
from aerodet.spec.own_data import fit_to_data
from aerodet.spec.sections import LOADERS, classes_of, datasets_of, is_stock
from aerodet.spec.settings import SETTINGS, absolute_root, allow_detections, apply_settings, set_classes
from aerodet.trees import leaves, lookup, merge, walk

if TYPE_CHECKING:  # an export is scored without MMEngine, unless a config file must be read
    from mmengine.config import Config

STUDY_KEYS = ("title", "note", "rows")
ROW_KEYS = ("label", "paper", "model_from")  # all other keys of a row override the config
ROW_NAME = r"\w[\w.+-]*"


def shipped_configs() -> dict[str, Path]:
    """Return the file of each config that comes with aerodet, by its name."""
    return {path.stem: path for path in sorted(CONFIG_DIR.glob("[!_]*/*.py"))}


def find_config(name: str | Path) -> Path:
    """Return the file that `name` is: a path, a shipped config's name or repository path, or `PACKAGE::PATH`."""
    package, _, relative = str(name).rpartition("::")
    path = config_folder(package) / relative if package in PACKAGES else Path(name)
    if path.is_file():
        return path
    shipped = shipped_configs()
    found = shipped.get(path.name.removesuffix(".py"))
    if found and found.parent.parts[len(found.parts) - len(path.parts) :] == path.parent.parts:
        return found
    close = difflib.get_close_matches(path.stem, shipped, n=3)
    hint = f"Did you mean {' or '.join(close)}?" if close else "`aerodet configs` lists the shipped ones."
    raise AerodetError(f"{name}: no such config file or name. {hint}")


@dataclass
class Draft:
    """A config as its file has it.

    Args:
        name: What its runs are called.
        values: Its keys, as plain dicts and lists.
        row: The overrides of the study's row that was named, if any.
    """

    name: str
    values: dict
    row: dict[str, Any] = field(default_factory=dict)
    path: Path | None = None

    @property
    def merged(self) -> dict:
        """The values with the row's overrides."""
        values = copy.deepcopy(self.values)
        merge(values, self.row)
        return values


def _read_file(path: Path) -> dict:
    from mmengine.config import Config

    try:
        values = Config.fromfile(str(path)).to_dict()
    except AerodetError:
        raise
    except Exception as error:  # a config is a program, and can fail in any way
        raise AerodetError(f"{path}: cannot load the config: {type(error).__name__}: {error}") from error
    for node in walk(values):  # MMEngine marks what comes from `PACKAGE::`, and would hand the mark to a function
        for key in ("collate_fn", "worker_init_fn"):
            if isinstance(node.get(key), dict):
                node[key].pop("_scope_", None)
    return values


def _split_name(name: str | Path) -> tuple[str | Path, str | None]:
    named = re.fullmatch(rf"(.*[^:]):({ROW_NAME})", str(name)) if not Path(name).is_file() else None
    return (named[1], named[2]) if named else (name, None)


def read_config(name: str | Path) -> Draft:
    """Return the config that a path or a shipped name stands for. `STUDY:ROW` names one row of a study."""
    file, row = _split_name(name)
    path = find_config(file)
    values = _read_file(path)
    if "model" not in values:
        raise AerodetError(f"{path}: the config has no `model`")
    return _row_of(values, row, path) if row else Draft(path.stem, values, path=path)


def _row_of(study: dict, name: str, path: Path) -> Draft:
    rows = study.get("rows") or {}
    if name not in rows or "results" in rows[name]:
        raise AerodetError(f"{path}: has no row {name!r} to train; its rows are: {', '.join(rows) or 'none'}")
    values = {key: value for key, value in study.items() if key not in STUDY_KEYS}
    if source := rows[name].get("model_from"):
        beside = path.parent / source
        values["model"] = complete(read_config(beside if beside.is_file() else source)).cfg["model"]
        if source.startswith("mmdet::"):
            values["model"]["_scope_"] = "mmdet"
        if classes := classes_of(datasets_of(values)[0]):
            set_classes(values, classes)
            allow_detections(values, max(node.get("max_per_img", 0) for node in walk(study["model"])))
    overrides = {key: value for key, value in rows[name].items() if key not in ROW_KEYS}
    return Draft(f"{path.stem}_{name}", values, overrides, path)


def read_config_or_module(name: str | Path) -> Draft | None:
    """Return the config of that name. A module or file that only defines parts is imported, and gives None."""
    path = Path(name)
    if path.is_file() and path.suffix == ".py":
        if not _assigned_names(path).isdisjoint(("_base_", "model", "read_base")):
            return read_config(name)
        sys.path.append(str(path.resolve().parent))
        _import(path.stem, name)
        if Path(str(sys.modules[path.stem].__file__)).resolve() != path.resolve():
            raise AerodetError(f"{path}: cannot be imported, as another module is called {path.stem}; rename it")
        if "custom_imports" in _assigned_names(path):
            _read_file(path)
        return None
    is_module = re.fullmatch(r"\w+(\.\w+)*", str(name)) and find_spec(str(name).partition(".")[0])
    if is_module and path.suffix != ".py" and str(name) not in shipped_configs():
        _import(str(name), name)
        return None
    return read_config(name)


def _assigned_names(path: Path) -> set[str]:
    """What a Python file assigns or imports at its top level."""
    try:
        body = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError) as error:
        raise AerodetError(f"{path}: is not valid Python: {error}") from error
    targets = [target for line in body if isinstance(line, ast.Assign) for target in line.targets]
    imported = [alias.name for line in body if isinstance(line, ast.ImportFrom) for alias in line.names]
    return {target.id for target in targets if isinstance(target, ast.Name)}.union(imported)


def _import(module: str, name: str | Path) -> None:
    try:
        import_module(module)
    except Exception as error:  # the user's own code
        raise AerodetError(f"{name}: cannot import it: {type(error).__name__}: {error}") from error


@dataclass
class Completed:
    """A config in which every value is where its reader looks for it, and what to tell the user about it."""

    cfg: dict
    notes: list[str]


def complete(
    draft: Draft,
    overrides: Sequence[dict[str, Any]] = (),
    fit: Literal["train", "test"] | None = None,
    trained: bool = False,
) -> Completed:
    """Return `draft` with its row, then each of `overrides`, and all settings applied.

    What comes later wins, and a single dotted key wins over a setting given beside it. The settings end up
    cleared, so that the result can be edited at any depth, and noted under `applied_settings`.

    Args:
        fit: Look into the folder that `data_root` names, and fit the config to train or test on it.
        trained: The draft is a trained model's own complete config.
    """
    cfg = copy.deepcopy(draft.values)
    if "applied_settings" not in cfg:  # a stock config, in which these names are its own variables
        cfg = {key: value for key, value in cfg.items() if key not in SETTINGS} | dict(applied_settings={})
    layers = [_with_own_amp(cfg, layer) for layer in (draft.row, *overrides)]
    for layer in layers:
        before = copy.deepcopy(cfg)
        merge(cfg, layer)
        check_options(before, _with_loops(cfg), layer, draft.name)
    if cfg.get("data_root") is not None:
        cfg["data_root"] = absolute_root(cfg["data_root"])
        if is_stock(cfg) and "data_root" not in cfg["applied_settings"]:
            stock.use_aerial_datasets(cfg)
    notes = fit_to_data(cfg, fit == "test", trained) if fit else []

    try:
        overridden = {name for layer in layers for name in layer}
        apply_settings(cfg, [name for name in SETTINGS if name not in overridden])
        for place, layer in enumerate(layers):
            standing = _still_standing(layer, layers[place + 1 :])
            merge(cfg, standing)
            apply_settings(cfg, list(layer))
            merge(cfg, {key: value for key, value in standing.items() if key in layer})
    except AerodetError as error:
        raise AerodetError(f"{draft.name}: {error}") from error
    for loader in map(cfg.get, LOADERS):
        if loader and loader.get("persistent_workers") and not loader.get("num_workers"):
            loader["persistent_workers"] = (
                False  # there are none to keep alive, and PyTorch refuses to be asked to
            )
    given = {name: cfg[name] for name in SETTINGS if cfg.get(name) is not None}
    cfg.update(dict.fromkeys(given), applied_settings=cfg["applied_settings"] | given)
    return Completed(cfg, notes)


def _with_own_amp(cfg: dict, layer: dict[str, Any]) -> dict[str, Any]:
    """`--amp` is a wrapper's type to MMDetection. To aerodet's it is the key `amp`, which an option can undo."""
    own_wrapper = lookup(cfg, "optim_wrapper.constructor") == "SummingOptimizerConstructor"
    if not own_wrapper or layer.get("optim_wrapper.type") != "AmpOptimWrapper":
        return layer
    return {"optim_wrapper.amp": True} | {
        key: value for key, value in layer.items() if key != "optim_wrapper.type"
    }


def _still_standing(layer: dict[str, Any], later: list[dict[str, Any]]) -> dict[str, Any]:
    """The values below the top level that `layer` sets one by one, and that no later layer has replaced."""
    replaced = tuple(f"{key}." for each in later for key in each)
    standing = {}
    for key, value in leaves(layer):
        follows_classes = key.endswith(".num_classes") and key not in layer  # as in a head given whole
        if "." in key and not f"{key}.".startswith(replaced) and not list(walk(value)) and not follows_classes:
            standing[key] = value
    return standing


def _with_loops(cfg: dict) -> dict:
    """`cfg`, with the loops of the type that `tile` will give them, so that their keys can be checked."""
    tiled = copy.copy(cfg)
    if cfg.get("tile"):
        tiled.pop("train_dataloader", None)
        apply_settings(tiled, ["tile"])
    return cfg | tiled


def as_mmengine_config(cfg: dict, name: str) -> "Config":
    """Return plain values as the `Config` that MMEngine's runner takes."""
    from mmengine.config import Config

    config = Config(cfg, format_python_code=False)  # yapf would take a second each time it is logged
    object.__setattr__(config, "_filename", f"{name}.py")
    return config


def load_config(name: str | Path, **options: Any) -> "Config":
    """Return a complete MMEngine config, for instance `load_config("ptcdet_s_visdrone", image_size=960)`.

    `options` are settings, or any other config keys with dots.
    """
    draft = read_config(name)
    return as_mmengine_config(complete(draft, [options]).cfg, draft.name)


def write_config(cfg: dict, path: Path) -> None:
    """Write `cfg` as a config file with no bases."""
    lines = (f"{key} = {pprint.pformat(value, width=115, sort_dicts=False)}\n" for key, value in cfg.items())
    write_text(path, "".join(lines))
