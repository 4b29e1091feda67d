"""Training and testing, for the commands and for Python. An export is tested without importing PyTorch."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aerodet.datasets.layout import reading_once
from aerodet.engine.scoring import Extras, Scored, report_folder, score
from aerodet.errors import AerodetError
from aerodet.inference.loading import open_model
from aerodet.outputs import Job, claim_folder
from aerodet.spec.config import read_config
from aerodet.spec.merge import Merge
from aerodet.spec.scoring import describe_test
from aerodet.trees import lookup

if TYPE_CHECKING:
    from aerodet.engine.runner import AerodetRunner


@reading_once()
def train(
    config: str | Path,
    work_dir: str | Path | None = None,
    resume: bool | str | Path = False,
    launcher: str = "none",
    overwrite: bool = False,
    **options: Any,
) -> "AerodetRunner":
    """Train a model, and return the runner that did.

    Args:
        config: A config's file or shipped name, or `STUDY:ROW`.
        work_dir: The run's folder; by default a new one in `work_dirs`.
        resume: A checkpoint to go on from, or True for the latest of this config and data.
        launcher: As in MMEngine, for several processes.
        overwrite: Remove an earlier run from `work_dir`.
        options: Settings, such as `epochs=50`, or any other config keys with dots.
    """
    from aerodet.accel.devices import pick_device
    from aerodet.compat.distributed import start_process_group
    from aerodet.engine.ranks import decided_once
    from aerodet.engine.run_folder import choose_folder, claim
    from aerodet.engine.runner import build_runner, starting
    from aerodet.spec.training import describe_training

    draft = read_config(config)
    device = pick_device(options.get("device") or draft.values.get("device"))
    start_process_group(launcher, lookup(draft.values, "env_cfg.dist_cfg") or {}, device)
    spec = decided_once(lambda: describe_training(draft, options, work_dir, resume))
    folder = decided_once(lambda: choose_folder(spec))
    spec.cfg.update(work_dir=str(folder), launcher=launcher)
    with claim(spec, folder, overwrite):
        with starting(spec.name):
            runner = build_runner(spec.cfg, spec.name, spec.data)
        runner.spec = spec
        runner.train()
    return runner


def _join_processes(launcher: str, device: str | None) -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    if launcher == "none":
        return 0, 1
    from mmengine.dist import get_dist_info

    from aerodet.accel.devices import pick_device
    from aerodet.compat.distributed import start_process_group

    start_process_group(launcher, dict(backend="nccl"), pick_device(device))
    return get_dist_info()


@reading_once()
def evaluate(
    config: str | Path | None = None,
    checkpoint: str | Path | None = None,
    work_dir: str | Path | None = None,
    launcher: str = "none",
    split: str | None = None,
    tta: bool = False,
    dump: str | Path | None = None,
    submission: str | Path | None = None,
    *,
    half: bool = False,
    device: str | None = None,
    merge: Merge | None = None,
    show: bool = False,
    show_dir: str | Path | None = None,
    wait_time: float = 2,
    overwrite: bool = False,
    **options: Any,
) -> Scored:
    """Score a model, and return all that was found.

    Args:
        config: A config, or a module or file that defines the model's parts; None for what the model carries.
        checkpoint: A checkpoint or an export. As in the command, it may also come first, without a config.
        options: Settings, such as `data_root`, or any other config keys with dots. The other arguments are the
            flags of `aerodet test`; `dump` is its `--out`.
    """
    if checkpoint is None:
        config, checkpoint = None, str(config)
    rank, ranks = _join_processes(launcher, device)
    model = open_model(checkpoint, config, options, with_data=True, device=device, half=half, merge=merge)
    model.cfg.update(launcher=launcher, device=device)
    spec = describe_test(model.cfg, model.info, model.named, options, split, tta, half)
    if merge and spec.own_parts:
        raise AerodetError(f"--merge cannot be combined with the config's {spec.own_parts[0]}")
    truth, folder = spec.data.joined("test_dataloader"), report_folder(model, work_dir)
    if truth and not truth.labelled and not dump and not submission:
        raise AerodetError(f"{truth.source}: has no labels to score; --submission saves the detections")
    extras = Extras(
        submission=Path(submission) if submission else None,
        dump=Path(dump) if dump else None,
        show_dir=folder / show_dir if show_dir else None,
        show=show,
        wait_time=wait_time,
    )
    job = Job(
        "test",
        dict(options, config=config, model=checkpoint, split=split, tta=tta, half=half, merge=merge),
        overwrite,
    )
    with ExitStack() as stack:
        if rank == 0:
            stack.enter_context(claim_folder(folder, job))
            extras.claim(stack, job, truth)
            print(*model.notes, *spec.data.notes, *(truth.summary() if truth else ()), sep="\n", flush=True)
        scored = score(model, spec, folder, rank, ranks)
        if rank == 0:
            extras.save(scored)
    return scored


def test(*args: Any, **kwargs: Any) -> dict[str, float]:
    """Score a model, and return its scores by name. It takes what `evaluate` takes."""
    return evaluate(*args, **kwargs).metrics
