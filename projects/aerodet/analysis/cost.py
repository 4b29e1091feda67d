"""What a network costs: parameters, operations, time and memory, in all and part by part."""

import statistics
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from mmengine.model import revert_sync_batchnorm
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from aerodet.accel.devices import device_name, wait_for
from aerodet.accel.folding import fold_norms
from aerodet.allocator import reuse_freed_memory
from aerodet.evaluation.report import table
from aerodet.inference.torch_runtime import blank_samples, move_to
from aerodet.media.images import require_network_size
from aerodet.weights.rebuild import build_model

Shape = tuple[int, int]  # height and width


def _storages(tree: Any) -> list:
    return [x.untyped_storage() for x in tree_leaves(tree) if isinstance(x, Tensor) and x.layout == torch.strided]


class LiveTensors(TorchDispatchMode):
    """Bytes of the tensors that were made within it and still exist, on any device."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[int, int] = {}
        self.history = [0]

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = set(map(id, _storages((args, kwargs))))
        for storage in _storages(result):
            if id(storage) not in given and id(storage) not in self.sizes:
                self.sizes[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.sizes.pop, id(storage))
        self.history.append(sum(self.sizes.values()))
        return result


def _called(module: nn.Module) -> Iterator[nn.Module]:
    """A list of modules is never called itself."""
    if isinstance(module, nn.ModuleList | nn.ModuleDict):
        for child in module.children():
            yield from _called(child)
    else:
        yield module


@contextmanager
def _spans(parts: dict[str, nn.Module], read: Callable[[], Any]) -> Iterator[dict[str, list]]:
    """What `read` gives before and after each call of each part."""
    marks: dict[str, list] = defaultdict(list)

    def marked(name: str, forward: Callable, *args: Any, **kwargs: Any) -> Any:
        marks[name].append(read())
        result = forward(*args, **kwargs)
        marks[name].append(read())
        return result

    with ExitStack() as patches:  # hooks would miss the head, whose `forward` MMDetection calls directly
        for name, part in parts.items():
            for module in _called(part):
                patches.enter_context(patch.object(module, "forward", partial(marked, name, module.forward)))
        yield marks


def _total(marks: list[float]) -> float:
    return sum(marks[1::2]) - sum(marks[::2])


def _forward(model: Any, shape: Shape) -> Callable[[], Any]:
    x = torch.rand(1, 3, *shape, generator=torch.Generator().manual_seed(0)).to(next(model.parameters()).device)
    return torch.no_grad()(lambda: model(x, blank_samples(1, shape), mode="tensor"))


def _build(model_cfg: dict, depth: int) -> tuple[nn.Module, dict[str, nn.Module]]:
    model = revert_sync_batchnorm(build_model(model_cfg)).eval()
    inner = {name: part for name, part in model.named_modules() if name and name.count(".") < depth}
    return model, {"": model} | {name: part for name, part in inner.items() if list(part.parameters())}


def _count(model: nn.Module, parts: dict[str, nn.Module], shape: Shape) -> dict[str, dict[str, Any]]:
    """On the CPU, where the deformable convolution is made of operations that PyTorch counts."""
    with FlopCounterMode(display=False) as counter, _spans(parts, counter.get_total_flops) as flops:
        _forward(model, shape)()
    return {
        name: dict(parameters=sum(p.numel() for p in part.parameters()), gflops=_total(flops[name]) / 1e9)
        for name, part in parts.items()
    }


def count(model_cfg: dict, shape: Shape) -> dict[str, Any]:
    """Count what a model costs on one image.

    Args:
        model_cfg: The `model` of a config.
        shape: The image's height and width.

    Returns:
        `parameters`, and `gflops`: twice the multiply-adds of all convolutions and matrix products.
    """
    return _count(*_build(model_cfg, 0), shape)[""]


def profile(
    model_cfg: dict, shape: Shape, device: str | None = None, depth: int = 2, repeats: int = 10
) -> dict[str, Any]:
    """Measure one image's pass through a model, in all and part by part.

    Args:
        model_cfg, shape: As for `count`.
        device: Where to run it; None is the default device.
        depth: How many levels of modules are listed as parts.
        repeats: The passes whose median is the latency.

    Returns:
        What `count` returns, with `latency_ms` and `memory_mb`; and the same for each of `parts`.
    """
    for side in shape:
        require_network_size("size", side)
    reuse_freed_memory()
    model, parts = _build(model_cfg, depth)
    costs = _count(model, parts, shape)
    place = move_to(fold_norms(model), device)
    forward = _forward(model, shape)

    def now() -> float:
        wait_for(place)
        return time.perf_counter()

    def median_ms(timed: dict[str, nn.Module]) -> dict[str, float]:
        rounds = []
        for _ in range(repeats + 2):  # the first two warm up
            with _spans(timed, now) as marks:
                forward()
            rounds.append(marks)
        return {name: 1e3 * statistics.median(_total(marks[name]) for marks in rounds[2:]) for name in timed}

    latency = median_ms(parts) | median_ms({"": model})  # a GPU's whole pass is faster without waits in it
    with LiveTensors() as live, _spans(parts, lambda: len(live.history)) as marks:
        forward()
    for name, cost in costs.items():
        calls = zip(marks[name][::2], marks[name][1::2])
        peak = max((max(live.history[start - 1 : end]) for start, end in calls), default=0)
        cost.update(latency_ms=latency[name], memory_mb=peak / 2**20)
    return dict(costs.pop(""), input=list(shape), device=device_name(place), parts=costs)


def as_text(costs: dict[str, Any]) -> str:
    """Return the result of `profile` as a table."""
    rows = [
        [name, cost["parameters"], *(f"{cost[key]:.2f}" for key in ("gflops", "latency_ms", "memory_mb"))]
        for name, cost in (costs["parts"] | {"all": costs}).items()
    ]
    heading = "One {}×{} image on {device}".format(*costs["input"], **costs)
    return f"{heading}\n{table(['part', 'parameters', 'GFLOPs', 'latency (ms)', 'memory (MB)'], rows)}"
