"""Short training runs in mixed precision on synthetic scenes, in one process and in two."""

import contextlib
import io
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from aerodet.analysis.selftest.result import Mismatch, Unavailable
from aerodet.analysis.selftest.samples import scene_batch, untrained
from aerodet.datasets.synthetic import CLASSES, write_scenes
from aerodet.engine.jobs import train
from aerodet.weights.checkpoint import read_checkpoint

_WIDTH, _HEIGHT, _EPOCHS = 96, 64, 2
_OPTIONS: dict[str, Any] = {
    "image_size": _WIDTH,
    "batch_size": 4,
    "epochs": _EPOCHS,
    "optim_wrapper.amp": True,
    "train_dataloader.sampler.repeats": 1,
    "train_cfg.val_interval": _EPOCHS,
    "train_dataloader.num_workers": 1,
    "train_dataloader.persistent_workers": False,
    "val_dataloader.num_workers": 0,
}
_LOSS_SHARE = 0.9  # other fresh weights may have a slightly lower loss by chance
_TIME_LIMIT = 900  # seconds. Ranks that cannot reach each other would wait for much longer.


@contextlib.contextmanager
def _workspace() -> Iterator[tuple[Path, Path]]:
    """A data root and a work folder, which are removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="aerodet-selftest-", ignore_cleanup_errors=True) as folder:
        write_scenes(Path(folder, "scenes"), train=32, val=4, width=_WIDTH, height=_HEIGHT)
        yield Path(folder, "scenes"), Path(folder, "run")


@torch.no_grad()
def _check_learning(config: str, checkpoint: Path) -> str:
    """On the CPU, and on other scenes, the saved weights must have a lower loss than fresh ones."""
    model = untrained(config, classes=CLASSES).train()
    batch = scene_batch(16, _WIDTH, _HEIGHT, torch.device("cpu"))
    before = float(sum(model.loss(*batch).values())) / 16
    model.load_state_dict(read_checkpoint(checkpoint)["state_dict"])
    after = float(sum(model.loss(*batch).values())) / 16
    found = f"the loss of an unseen image went from {before:.1f} to {after:.1f}"
    if not after < _LOSS_SHARE * before:
        raise Mismatch(f"it did not learn: {found}")
    return found


def train_briefly(config: str, device: torch.device) -> str:
    """Trains, validates and saves as `aerodet train` does. Returns what was learnt, in words."""
    with _workspace() as (scenes, work_dir):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            train(config, work_dir, data_root=scenes, device=str(device), classes=CLASSES, **_OPTIONS)
        return _check_learning(config, work_dir / "last.pth")


def _launcher() -> list[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    return [sys.executable, "-m", "torch.distributed.run", *options]


def _run(command: list[str]) -> None:
    environment = {"USE_LIBUV": "0", **os.environ} if sys.platform == "win32" else None  # it has no libuv
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", env=environment
    ) as process:
        try:
            output = process.communicate(timeout=_TIME_LIMIT)[0]
        finally:
            process.terminate()  # unlike a kill, this lets the launcher stop its ranks
    if process.returncode:
        raise Mismatch(f"the launcher ended with status {process.returncode}", output.splitlines()[-200:])


def train_in_two_processes(config: str, device: torch.device) -> str:
    """Return what `train_briefly` does, from two processes on two CUDA devices or on the CPU."""
    if not torch.distributed.is_available():
        raise Unavailable("this PyTorch was built without torch.distributed")
    if device.type != "cpu" and not (device.type == "cuda" and torch.cuda.device_count() > 1):
        raise Unavailable("two processes need two CUDA devices")
    with _workspace() as (scenes, work_dir):
        arguments = ["--data", str(scenes), "--work-dir", str(work_dir), "--device", device.type]
        options = [f"{key}={value}" for key, value in (_OPTIONS | {"batch_size": 2}).items()]
        command = [
            "-m",
            "aerodet",
            "train",
            config,
            *arguments,
            "--launcher",
            "pytorch",
            "--cfg-options",
            *options,
        ]
        _run(_launcher() + command)
        return _check_learning(config, work_dir / "last.pth")
