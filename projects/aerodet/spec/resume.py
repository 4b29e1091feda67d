"""Which run `--resume` continues, and with what config."""

import re
from pathlib import Path
from typing import Any

from aerodet.errors import AerodetError
from aerodet.files import read_text
from aerodet.spec.config import Completed, Draft, complete
from aerodet.spec.options import SPEED_KEYS
from aerodet.spec.trained import INVOCATION_KEYS, edits_since, own_draft, resolved, roots_of
from aerodet.trees import lookup, merge, nodes_of
from aerodet.weights.checkpoint import read_checkpoint
from aerodet.weights.meta import Meta
from aerodet.weights.rebuild import without_starting_weights
from aerodet.weights.registered import require_registered

WORK_DIRS = Path("work_dirs")
LAST, BEST = "last.pth", "best.pth"
_LENGTH = ("epochs", "minutes", "train_cfg.max_epochs", "train_cfg.minutes", "train_cfg.max_iters")
# Edits to these leave a run the same experiment.
_FREE_SECTIONS = (
    *("default_hooks.logger", "default_hooks.checkpoint", "default_hooks.visualization"),
    *("visualizer", "log_", "env_cfg", "compile", "test_", "tta_", "train_cfg.val_interval", *_LENGTH),
)


def latest_checkpoint(folder: Path) -> Path | None:
    """Return the checkpoint that the run in `folder` saved last, if there is one."""
    names = [LAST]
    if (pointer := folder / "last_checkpoint").is_file():  # MMEngine's, whose path goes stale when a run moves
        names.insert(0, re.split(r"[/\\]", read_text(pointer).strip())[-1])
    return next((folder / name for name in names if (folder / name).is_file()), None)


def find_run(draft: Draft, options: dict[str, Any]) -> tuple[Path | None, str]:
    """Look in `work_dirs` for the run of this config and data that was saved last.

    Returns:
        Its checkpoint; or None, and a sentence that says so.
    """
    folders = [p for p in WORK_DIRS.glob("*") if re.fullmatch(rf"{re.escape(draft.name)}(_\d+)?", p.name)]
    runs: dict[Path, list[Path]] = {}
    for path in sorted(filter(None, map(latest_checkpoint, folders)), key=lambda path: path.stat().st_mtime_ns):
        meta = Meta.of(read_checkpoint(path), path)
        if meta.config_name == draft.name:
            runs[path] = roots_of(meta.config_data or {})
    values = draft.merged
    given = options.get("data_root") or (values.get("data_root") if "applied_settings" in values else None)
    merge(values, options)
    wanted = resolved(given) or roots_of(values)
    matching = [path for path, roots in runs.items() if roots == wanted]
    listing = "; ".join(f"{path} on {', '.join(map(str, roots))}" for path, roots in runs.items())
    if not matching and not given and wanted == roots_of(draft.merged):  # nothing says which data
        if len(set(map(tuple, runs.values()))) > 1:
            raise AerodetError(f"{draft.name} has runs on different data ({listing}); say which with --data")
        matching = list(runs)
    if matching:
        return matching[-1], ""
    others = f" There is {listing}; if that data has moved, name that file after --resume." if runs else ""
    return None, f"There is no run of {draft.name} on this data to resume, so a new one starts.{others}"


def _edits(meta: Meta, path: Path, named: Draft, options: dict[str, Any]) -> dict[str, Any]:
    """What has changed in the config's file since the run began. A changed recipe must be asked for."""
    edits = edits_since(meta, named)
    if edits is None and named.name != meta.config_name:
        raise AerodetError(f"{path}: is a run of the config {meta.config_name}, not of {named.name}")
    if edits is None:
        values = named.merged if "applied_settings" in named.values else {}
        return {key: values[key] for key in ("epochs", "minutes") if values.get(key) is not None}
    for key, value in edits.items():
        given = any(f"{key}.".startswith(f"{option}.") or option.startswith(f"{key}.") for option in options)
        if not given and not key.startswith(_FREE_SECTIONS) and not key.endswith((*SPEED_KEYS, "data_root")):
            then = lookup(meta.config_data, key) or lookup(meta.config_data, f"applied_settings.{key}")
            raise AerodetError(
                f"{path}: was trained with {key}={then!s:.80}, but {named.name} now has {value!s:.80}. "
                "Resume with the config as it was, or give the new value in --cfg-options to change the run."
            )
    return edits


def _with_new_length(saved: dict, given: dict[str, Any]) -> dict[str, Any]:
    """A new length, in epochs or in minutes, takes the place of the old. The same length changes nothing."""
    loop, given = saved["train_cfg"], dict(given)
    old = dict(epochs=loop.get("max_epochs"), minutes=loop.get("minutes"))
    if all(given.get(key, value) == value for key, value in old.items()):
        return {key: value for key, value in given.items() if key not in old}
    if "minutes" not in given and loop.get("minutes"):
        given.setdefault("train_cfg.minutes", None)
    return given


def resumed_config(meta: Meta, path: Path, named: Draft, options: dict[str, Any]) -> Completed:
    """Return the complete config of the run in the checkpoint at `path`, with the `options` given again."""
    if not meta.config_data or not meta.config_data.get("train_cfg"):
        raise AerodetError(f"{path}: holds no aerodet training state; to start from its weights, use --weights")
    draft = own_draft(meta, named)
    saved = draft.values
    invocation = {key: value for key, value in named.merged.items() if key in INVOCATION_KEYS}
    given = _with_new_length(saved, invocation | _edits(meta, path, named, options) | options)
    if given.pop("weights", saved.get("weights")) != saved.get("weights"):
        raise AerodetError(f"{path}: a resumed run goes on from its own weights, so --weights has no effect")
    if resolved(given.get("data_root")) == roots_of(saved) and "data_format" not in given:
        given.pop("data_root", None)
    saved["randomness"] = {**saved.get("randomness", {}), "seed": meta.seed}
    require_registered(
        {**saved, "model": without_starting_weights(saved["model"])}, path, trusted=[named.merged, options]
    )
    if given.get("data_root"):  # from which they would be taken anew
        metric = next(iter(nodes_of(saved.get("val_evaluator"), "ProtocolMetric")), {})
        saved.update(classes=meta.classes, protocols=metric.get("protocols"))
    done = complete(draft, [given], "train", trained=True)
    then, now = (lookup(cfg, "optim_wrapper.optimizer.type") for cfg in (saved, done.cfg))
    if then != now:
        raise AerodetError(f"{path}: holds the state of {then}, which {now} cannot go on from; use --weights")
    return done
