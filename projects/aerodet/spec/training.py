"""The description of a training run."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aerodet.errors import AerodetError
from aerodet.spec.config import Completed, Draft, complete
from aerodet.spec.fine_tuning import fine_tuning_options
from aerodet.spec.resume import find_run, latest_checkpoint, resumed_config
from aerodet.spec.run_data import RunData, first_training_split, training_data
from aerodet.spec.schedule import SCHEDULE_RATE_KEYS, scheduler_of
from aerodet.spec.sections import is_stock
from aerodet.spec.training_scale import fitting_scale, starting_scale
from aerodet.trees import leaves, lookup, nodes_of
from aerodet.weights.checkpoint import read_checkpoint
from aerodet.weights.meta import Meta
from aerodet.weights.shipped import find_weights


@dataclass
class TrainingSpec:
    """All that decides a training run.

    Args:
        name: Of its config.
        cfg: The complete config. With `resume` set, `load_from` is the checkpoint to go on from.
        config_file, as_read: The config's file, and its values before any option.
        data: Its images.
        work_dir: The folder that the user chose, or that the resumed run is in.
        notes: What to tell the user before it starts.
        terms: Those of the weights that it starts from.
    """

    name: str
    cfg: dict
    config_file: Path | None
    as_read: dict
    data: RunData
    work_dir: Path | None
    notes: list[str]
    terms: str | None = None

    @property
    def resumed_from(self) -> Path | None:
        return Path(self.cfg["load_from"]) if self.cfg.get("resume") else None


def _starting_meta(cfg: dict) -> Meta:
    source = cfg.get("load_from") or cfg.get("weights")
    if not source or not find_weights(source).is_file():
        return Meta()
    return Meta.of(read_checkpoint(source), source)


def new_run_config(draft: Draft, options: dict[str, Any]) -> Completed:
    """Return the complete config of a new run, with what the user left open fitted to its data and weights."""
    done = complete(draft, [options], "train")
    given = dict(leaves(draft.row | options))
    _refuse_idle_options(done.cfg, given, draft.name)
    fitted: list[tuple[dict[str, Any], str] | None] = []
    if nodes_of(done.cfg.get("train_dataloader"), "Albu") and not find_spec("albumentations"):
        raise AerodetError(
            f"{draft.name}: its pipeline has an Albu step, which needs a release of Albumentations that "
            "MMDetection supports. Run: pip install albumentations==1.3.1"
        )
    allowed = not is_stock(done.cfg) and done.cfg.get("fine_tuning", {}) not in (None, False)
    start = _starting_meta(done.cfg) if allowed and done.cfg.get("weights") else Meta()
    if start.format_version:
        fitted.append(fine_tuning_options(done.cfg, given))
    elif "fine_tuning.lr_factor" in given:
        raise AerodetError(f"{draft.name}: fine_tuning has no effect unless --weights names a model of aerodet's")
    if (train := first_training_split(done.cfg)) and not any(key.endswith(".size") for key in given):
        scale = fitting_scale(done.cfg, train)
        if not scale and start.config_data:
            scale = starting_scale(done.cfg, train, start.config_data)
        fitted.append(scale)
    for changes, note in filter(None, fitted):
        changes = {key: value for key, value in changes.items() if key not in given}
        done = Completed(complete(Draft(draft.name, done.cfg), [changes]).cfg, [*done.notes, note])
    return done


def _refuse_idle_options(cfg: dict, options: dict[str, Any], name: str) -> None:
    """Refuse real keys among `options` that another value of the complete config `name` leaves without effect."""
    scheduler = scheduler_of(cfg)
    for key, _ in leaves(options):
        if scheduler and key.removeprefix("train_cfg.schedule.") in SCHEDULE_RATE_KEYS:
            raise AerodetError(f"{name}: {scheduler} alone sets the rate, so nothing reads the option {key}")
    if scheduler and lookup(cfg, "train_cfg.minutes") and not lookup(cfg, "train_cfg.max_epochs"):
        raise AerodetError(f"{name}: {scheduler} counts epochs or batches, so --minutes needs --epochs too")
    if options.get("weights") and cfg.get("load_from"):
        raise AerodetError(f"{name}: has both weights and load_from={cfg['load_from']}; set one of them to None")


def describe_training(
    draft: Draft,
    options: dict[str, Any],
    work_dir: str | Path | None = None,
    resume: bool | str | Path = False,
    fit: bool = True,
) -> TrainingSpec:
    """Return the description of a run, from its config, options and data.

    Args:
        work_dir: The run's folder; by default the config's, or one in `work_dirs`.
        resume: A checkpoint to go on from, or True for the latest of this config and data.
        fit: Fit the scale to the data, and the recipe to the starting weights.
    """
    asked = draft.merged | options
    chosen = work_dir or asked.get("work_dir")
    folder, notes = Path(chosen).expanduser() if chosen else None, []
    if resume is False and asked.get("resume"):
        resume = asked.get("load_from") or True
    checkpoint = None if isinstance(resume, bool) else Path(resume).expanduser()
    if checkpoint and checkpoint.is_dir():
        checkpoint = latest_checkpoint(checkpoint) or checkpoint / "last.pth"
    if resume is True:
        absent = f"{folder} has no run to resume yet, so a new one starts."
        checkpoint, absent = (latest_checkpoint(folder), absent) if folder else find_run(draft, options)
        if checkpoint is None:
            notes.append(absent)

    if checkpoint:
        meta = Meta.of(read_checkpoint(checkpoint), checkpoint)
        done = resumed_config(meta, checkpoint, draft, options)
        _refuse_idle_options(done.cfg, options, draft.name)
        done.cfg.update(resume=True, load_from=str(checkpoint))
        data = training_data(done.cfg, meta.history, meta.config_data)
        folder = folder or checkpoint.parent
    else:
        done = new_run_config(draft, options) if fit else complete(draft, [options], "train")
        done.cfg["resume"] = False
        meta = _starting_meta(done.cfg)
        data = training_data(done.cfg, meta.history)
    return TrainingSpec(
        draft.name, done.cfg, draft.path, draft.merged, data, folder, notes + done.notes + data.notes, meta.terms
    )
