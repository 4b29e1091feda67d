"""A folder belongs to one run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from aerodet.engine.ranks import on_main_rank
from aerodet.errors import AerodetError
from aerodet.evaluation.outcome import REPORT_FILES
from aerodet.files import output_folder, remove_partial_files, write_text
from aerodet.outputs import Job, claim_folder, without_outputs
from aerodet.spec.config import write_config
from aerodet.spec.resume import BEST, LAST, WORK_DIRS, latest_checkpoint
from aerodet.spec.trained import roots_of
from aerodet.spec.training import TrainingSpec
from aerodet.weights.checkpoint import read_checkpoint
from aerodet.weights.meta import RELEASES_BEFORE_0_3

_SPLIT_LISTS = dict(train_dataloader="splits/train.txt", val_dataloader="splits/val.txt")


def _in_use(folder: Path) -> bool:
    if not (folder / ".lock").is_file():
        return False
    try:
        with FileLock(folder / ".lock", timeout=0):
            return False
    except Timeout:
        return True


def _is_free(folder: Path) -> bool:
    """Whether it holds no more than what a run leaves that fails at its start."""
    files = [path for path in folder.glob("[!.]*") if path.is_file()]
    return not any(folder.glob("*.pth")) and not without_outputs(files) and not _in_use(folder)


def choose_folder(spec: TrainingSpec) -> Path:
    """Return the folder that `spec` names, or else the first free one of `work_dirs/NAME`, `NAME_2` and so on."""
    names = (spec.name if number == 1 else f"{spec.name}_{number}" for number in count(1))
    folder = spec.work_dir or next(WORK_DIRS / name for name in names if _is_free(WORK_DIRS / name))
    for root in roots_of(spec.cfg):
        output_folder(spec.work_dir, folder, root, "--work-dir")
    return folder


def _checkpoints(folder: Path) -> list[Path]:
    found = (folder / LAST, folder / BEST, latest_checkpoint(folder), *sorted(folder.glob("epoch_*.pth")))
    return list(dict.fromkeys(path for path in found if path and path.is_file()))


def _config_copy(spec: TrainingSpec, folder: Path) -> str:
    """The name of the complete config in the folder, which must not be that of the user's own file there."""
    own = spec.config_file and spec.config_file.resolve() == (folder / f"{spec.name}.py").resolve()
    return f"{spec.name}_complete.py" if own else f"{spec.name}.py"


def _hold(stack: ExitStack, spec: TrainingSpec, folder: Path, overwrite: bool) -> None:
    source, earlier = spec.resumed_from, _checkpoints(folder)
    continues = source is not None and source.resolve().parent == folder.resolve()
    if earlier and not continues and not overwrite:
        if source:
            raise AerodetError(f"{folder}: holds another run than {source}. Choose another --work-dir.")
        raise AerodetError(
            f"{folder}: holds an earlier run. Continue it with --resume, remove it with --overwrite, "
            "or choose another --work-dir."
        )
    planned = [LAST, BEST, _config_copy(spec, folder), *REPORT_FILES, *_SPLIT_LISTS.values()]
    # Release 0.2.0 kept no record of its files, but its checkpoints show whose folder this is.
    old = any(read_checkpoint(path)["meta"].get("aerodet_version") in RELEASES_BEFORE_0_3 for path in earlier[:1])
    unrecorded = [*planned, "last_checkpoint", *(path.name for path in earlier)] if old else []
    inputs = [path for path in (spec.cfg.get("weights"), spec.cfg.get("load_from")) if path]
    job = Job("train", overwrite=overwrite)
    if _in_use(folder):
        raise AerodetError(f"{folder}: another run is training here. Choose another --work-dir.")
    stack.enter_context(claim_folder(folder, job, planned, inputs=inputs, resume=continues, unrecorded=unrecorded))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder / ".lock", timeout=0))
    except Timeout:
        raise AerodetError(f"{folder}: another run is training here. Choose another --work-dir.") from None
    remove_partial_files(folder)


def save_description(spec: TrainingSpec, folder: Path) -> None:
    """Save the complete config, and list the images of each split that aerodet made."""
    invocation = dict(resume=False, load_from=None) if spec.resumed_from else {}
    write_config(spec.cfg | invocation, folder / _config_copy(spec, folder))
    for loader, name in _SPLIT_LISTS.items():
        if (split := spec.data.joined(loader)) and split.made_by:
            write_text(folder / name, "".join(f"{record.name}\n" for record in split.records))


@contextmanager
def claim(spec: TrainingSpec, folder: Path, overwrite: bool = False) -> Iterator[None]:
    """Hold `folder` for the run of `spec`, unless that would overwrite another. All ranks raise together."""
    with ExitStack() as stack:
        with on_main_rank() as main:
            if main:
                _hold(stack, spec, folder, overwrite)
        yield
