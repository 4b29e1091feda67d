"""Where runs go: processes on this machine, or Slurm. Both yield each run as it ends."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from aerodet.analysis.sweep.store import RunFolder
from aerodet.errors import AerodetError
from aerodet.extras import require
from aerodet.files import write_text

_SLURM_DEFAULTS = dict(gpus_per_node=1, cpus_per_task=8, timeout_min=24 * 60, name="aerodet")


def slots(jobs: int | None, gpus: Sequence[str], threads: int) -> list[dict[str, str]]:
    """Share out this machine among the runs that go on at once.

    Args:
        jobs: How many do; None is one for each GPU, or one without any.
        gpus: The GPUs, as CUDA_VISIBLE_DEVICES names them.
        threads: The CPU threads that all have together.

    Returns:
        The environment variables of each.
    """
    if jobs is not None and not 0 < jobs <= 1024:
        raise AerodetError(f"--jobs must be from 1 to 1,024, not {jobs}")
    jobs = jobs or len(gpus) or 1
    share = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(threads // jobs, 1)))
    return [share | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}) for slot in range(jobs)]


def _start(run: RunFolder, *flags: str, env: dict[str, str]) -> subprocess.Popen:
    command = [sys.executable, "-u", "-m", "aerodet.analysis.sweep.job", str(run.path), run.split or "", *flags]
    with run.log.open("a") as log:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=os.environ | env)


def on_this_machine(runs: Sequence[RunFolder], jobs: int | None) -> Iterator[RunFolder]:
    """Carry out `runs` in processes of their own, `jobs` at a time, and yield each once it has ended."""
    import torch  # not at the top: a Slurm job imports this module only to start a run

    count = torch.cuda.device_count()
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    free, waiting = slots(jobs, gpus, torch.get_num_threads()), list(runs)
    busy: dict[subprocess.Popen, tuple[RunFolder, dict[str, str]]] = {}
    try:
        while waiting or busy:
            while waiting and free:
                run, env = waiting.pop(0), free.pop(0)
                print(f"{run}: running; its output is in {run.log}", flush=True)
                busy[_start(run, "--attached", env=env)] = run, env
            time.sleep(0.1)
            for process in [process for process in busy if process.poll() is not None]:
                run, env = busy.pop(process)
                process.communicate()
                if process.returncode < 0:
                    with run.log.open("a") as log:
                        log.write(f"\nkilled by signal {-process.returncode}, perhaps for want of memory\n")
                free.append(env)
                yield run
    finally:
        for process in busy:
            process.kill()
            process.communicate()


class _SlurmTask:
    def __call__(self, run: RunFolder) -> None:
        _start(run, env={}).communicate()

    def checkpoint(self, run: RunFolder) -> Any:
        """submitit calls this at a time limit or pre-emption, and the run resumes in a new job."""
        return require("submitit", "slurm").helpers.DelayedSubmission(self, run)


def on_slurm(runs: Sequence[RunFolder], logs: Path, parameters: dict[str, Any]) -> Iterator[RunFolder]:
    """Submit `runs` as Slurm jobs, and yield each once it has ended.

    Jobs outlive this process. The next sweep waits for those that are still queued or running.

    Args:
        logs: The folder for submitit's files.
        parameters: Those of submitit's executor.
    """
    submitit, parameters = require("submitit", "slurm"), _SLURM_DEFAULTS | parameters
    try:
        executor = submitit.AutoExecutor(logs, cluster="slurm", slurm_max_num_timeout=100)
        executor.update_parameters(**parameters)
        jobs = {}
        for run in runs:
            note = run.path / "input" / "slurm_job"
            job = submitit.SlurmJob(logs, note.read_text()) if note.exists() else None
            if job is None or job.state not in ("PENDING", "RUNNING", "REQUEUED", "SUSPENDED"):
                job = executor.submit(_SlurmTask(), run)
                write_text(note, job.job_id)
            print(f"{run}: Slurm job {job.job_id}; its output is in {run.log}", flush=True)
            jobs[job] = run
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        raise AerodetError(f"cannot submit to Slurm: {' '.join(str(error).split())[:400]}") from error
    for job in submitit.helpers.as_completed(jobs, poll_frequency=1):
        yield jobs[job]
