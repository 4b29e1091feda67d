"""Recording a network's kernels once as a CUDA graph, and then launching them all in one call.

A GPU finishes most layers of these networks sooner than Python can launch them. A graph repeats the very same
kernels on the same memory, so it is exact for as long as nothing else about the call changes.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from aerodet.accel.stock import has_hooks
from aerodet.compat.autocast import autocast_type
from aerodet.errors import AerodetError
from aerodet.ops.deform_conv import requested_backend

Tensors = tuple[Tensor, ...]

CALLS_BEFORE_RECORDING = 2  # a shape that comes no more often than this is not worth a graph
MAX_GRAPHS = 8
MAX_MEMORY_SHARE = 0.4  # graphs keep their memory, and a call of a new shape needs as much again
# Layers from these modules decide nothing in Python from one call to the next. A user's own layer might.
_KNOWN_LAYERS = (
    "aerodet.",
    "torch.nn.",
    "mmcv.cnn.",
    "mmengine.model.",
    "mmyolo.models.",
    "mmdet.models.layers.se_layer",
    "mmdet.models.losses.",
)


def _are_allowed() -> bool:
    setting = os.environ.get("AERODET_CUDA_GRAPHS") or "1"
    if setting not in ("0", "1"):
        raise AerodetError(f"AERODET_CUDA_GRAPHS must be 0 or 1, not {setting!r}")
    return setting == "1"


class _Call(nn.Module):
    """A function with the layers that it uses, as `functional_call` wants it."""

    def __init__(self, function: Callable[..., Sequence[Tensor]], layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs: Tensor) -> Tensors:
        return tuple(self.function(*inputs))


@contextmanager
def _refusing_waits() -> Iterator[None]:
    """Within it, an operation that waits for the GPU raises an error. In a recording it would spoil the device."""
    before = torch.cuda.get_sync_debug_mode()
    torch._C._cuda_set_sync_debug_mode(2)  # the public function warns that it is a prototype
    try:
        yield
    finally:
        torch._C._cuda_set_sync_debug_mode(before)


class _Recording:
    """The graph of one call, and that of its backward pass if it has one. It runs on tensors of its own."""

    def __init__(self, call: _Call, inputs: Tensors, pool: Any, stream: torch.cuda.Stream) -> None:
        self.trains = torch.is_grad_enabled()
        trained = {name: each for name, each in call.named_parameters() if each.requires_grad and self.trains}
        self.parameters = tuple(trained.values())
        self.inputs = tuple(each.detach().clone().requires_grad_(each.requires_grad) for each in inputs)
        # The same memory, but without the parameters' hooks and the streams that autograd has tied them to.
        self._aliases = {name: each.detach().requires_grad_() for name, each in trained.items()}
        self._precision = autocast_type("cuda")
        self._rehearse(call, stream)

        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # The data loader's thread goes on pinning memory meanwhile, which the default mode forbids.
        options: dict[str, Any] = dict(pool=pool, stream=stream, capture_error_mode="thread_local")
        with torch.cuda.graph(self.forward, **options):
            outputs = self._outputs(call)
        if self.trains:
            self.output_grads = tuple(torch.empty_like(each) for each in outputs)
            with torch.cuda.graph(self.backward, **options):
                self.grads = self._grads(outputs, self.output_grads)
        self.outputs = tuple(each.detach() for each in outputs)

    def _outputs(self, call: _Call) -> Tensors:
        # Autocast's cache would hand the graph 16-bit weights that are never made again.
        with torch.autocast("cuda", self._precision, enabled=self._precision is not None, cache_enabled=False):
            return functional_call(call, self._aliases, self.inputs)

    def _grads(self, outputs: Tensors, output_grads: Tensors) -> list[Tensor | None]:
        """Of each input and then each parameter, or None where it has none."""
        leaves = (*self.inputs, *self._aliases.values())
        pairs = [(output, grad) for output, grad in zip(outputs, output_grads) if output.requires_grad]
        with torch.autocast("cuda", enabled=False):
            grads = torch.autograd.grad(
                [output for output, _ in pairs],
                [leaf for leaf in leaves if leaf.requires_grad],
                [grad for _, grad in pairs],
                allow_unused=True,
            )
        remaining = iter(grads)
        return [next(remaining) if leaf.requires_grad else None for leaf in leaves]

    def _rehearse(self, call: _Call, stream: torch.cuda.Stream) -> None:
        """Run once on the recording's stream, so that libraries set it up, and leave no trace in the buffers."""
        saved = [(buffer, buffer.clone()) for buffer in call.buffers()] if self.trains else []
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(stream), _refusing_waits():
                outputs = self._outputs(call)
                if self.trains:
                    self._grads(outputs, tuple(torch.zeros_like(each) for each in outputs))
        finally:
            torch.cuda.synchronize()
            for buffer, values in saved:
                buffer.copy_(values)

    @torch.no_grad()
    def run(self, inputs: Sequence[Tensor]) -> Tensors:
        for own, given in zip(self.inputs, inputs):
            own.copy_(given)
        self.forward.replay()
        return tuple(each.clone() for each in self.outputs)

    def run_backward(self, output_grads: Sequence[Tensor]) -> list[Tensor | None]:
        for own, given in zip(self.output_grads, output_grads):
            own.copy_(given)
        self.backward.replay()
        # Copies, since autograd may keep them as `.grad` while the next batch is accumulated.
        copies = iter(torch._foreach_mul([grad for grad in self.grads if grad is not None], 1))
        return [None if grad is None else next(copies) for grad in self.grads]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _Recording, *inputs_and_parameters: Tensor) -> Tensors:
        ctx.recording = recording
        return recording.run(inputs_and_parameters[: len(recording.inputs)])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple:
        return None, *ctx.recording.run_backward(grads)


class Graphed:
    """A function of tensors that runs as a CUDA graph where that is exact, and otherwise as it is.

    With gradients, each call must be followed by its one backward pass before the next call.

    Args:
        function: Takes tensors and returns several. It must do nothing but launch kernels.
        layers: All the modules that it calls. It runs plainly while one of them is a user's own or has a hook.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], layers: Sequence[nn.Module] = ()) -> None:
        self.call = _Call(function, layers)
        self.recordings: dict[tuple, _Recording] = {}
        self._layers = [each for layer in layers for each in layer.modules()]
        is_known = all(type(each).__module__.startswith(_KNOWN_LAYERS) for each in self._layers)
        # torchvision launches its deformable convolution on the default stream, where a recording misses it.
        self._is_possible = is_known and requested_backend() in ("auto", "portable") and _are_allowed()
        self._calls: Counter[tuple] = Counter()
        self._lock = threading.Lock()
        self._pool: Any = None

    def __call__(self, *inputs: Tensor) -> Tensors:
        if not self._is_possible or not inputs[0].is_cuda:
            return self.call(*inputs)
        with self._lock, torch.cuda.device(inputs[0].device):
            recording = self._recording_for(inputs)
            if recording is None:
                return self.call(*inputs)
            stream = torch.cuda.current_stream()
            if stream != self._last_stream:  # on which the graphs' memory may still be in use
                stream.wait_stream(self._last_stream)
                self._last_stream = stream
            if recording.trains:
                return _Replay.apply(recording, *inputs, *recording.parameters)
            return recording.run(inputs)

    def _conditions(self, inputs: Tensors) -> tuple:
        """All that a recording takes for granted."""
        tensors = [
            tensor
            for layer in self._layers
            for tensor in (*layer._parameters.values(), *layer._buffers.values())
            if tensor is not None
        ]
        return (
            tuple((each.shape, each.stride(), each.dtype, each.requires_grad) for each in inputs),
            tuple((each.data_ptr(), each.requires_grad) for each in tensors),
            tuple((layer.training, layer.__dict__.get("momentum")) for layer in self._layers),
            (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast_type("cuda")),
        )

    def _recording_for(self, inputs: Tensors) -> _Recording | None:
        if any(has_hooks(layer) or "forward" in layer.__dict__ for layer in self._layers):
            return None
        conditions = self._conditions(inputs)
        recording = self.recordings.get(conditions)
        if recording or len(self.recordings) >= MAX_GRAPHS:
            return recording
        self._calls[conditions] += 1
        if self._calls[conditions] <= CALLS_BEFORE_RECORDING:
            return None
        memory = torch.cuda.get_device_properties(inputs[0].device).total_memory
        if torch.cuda.max_memory_allocated() > MAX_MEMORY_SHARE * memory:
            return None
        if self._pool is None:  # the graphs run one at a time, so they share their memory
            self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
            self._last_stream = torch.cuda.current_stream()
        try:
            recording = self.recordings[conditions] = _Recording(self.call, inputs, self._pool, self._stream)
        except RuntimeError as error:
            if "synchronizing CUDA operation" not in str(error):
                raise
            self._is_possible = False
        return recording
