"""The time of a training step and of a frame, and a step's peak memory."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

from aerodet.accel.devices import training_precision, wait_for
from aerodet.accel.folding import fold_norms
from aerodet.analysis.cost import LiveTensors
from aerodet.analysis.selftest.samples import scene_batch, untrained
from aerodet.datasets.synthetic import draw_scene
from aerodet.inference.predictor import Predictor
from aerodet.inference.torch_runtime import TorchRuntime
from aerodet.ops.nms import Selection
from aerodet.spec.model import ModelSpec

SIZE = 640


def _median_ms(work: Callable[[], object], device: torch.device, repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        wait_for(device)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])  # the first warms up


def _peak_mb(work: Callable[[], object], device: torch.device) -> float:
    """CUDA's allocator knows its peak. Elsewhere the tensors that `work` makes are added up."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        work()
        return torch.cuda.max_memory_allocated(device) / 2**20
    with LiveTensors() as live:
        work()
    return max(live.history) / 2**20


def measure(config: str, device: torch.device) -> str:
    """Times a network on synthetic images, without data loading. Returns the figures in words."""
    batch_size, repeats = (2, 2) if device.type == "cpu" else (8, 10)
    model, batch = untrained(config).to(device).train(), scene_batch(batch_size, SIZE, SIZE, device)
    precision = training_precision("auto", device.type)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)  # the weights stay finite without loss scaling

    def step() -> None:
        with torch.autocast(device.type, precision, enabled=precision is not None):
            losses = model.loss(*batch)
        torch.autograd.backward(list(losses.values()))
        optimizer.step()
        optimizer.zero_grad()

    step_ms, peak_mb = _median_ms(step, device, repeats), _peak_mb(step, device)
    runtime = TorchRuntime(fold_norms(model.eval()), ModelSpec(classes=[]))
    predictor, frame = (
        Predictor(runtime, Selection(0.25, 0.7), SIZE),
        draw_scene(np.random.default_rng(0), 1280, 720)[0],
    )
    frame_ms = _median_ms(lambda: predictor([frame]), device, 2 * repeats)
    return (
        f"step {step_ms:,.0f} ms and peak memory {peak_mb:,.0f} MB for {batch_size} images of {SIZE}²; "
        f"frame {frame_ms:,.1f} ms"
    )
