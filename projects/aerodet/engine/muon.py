"""Muon (Jordan et al., 2024): momentum whose matrices are made nearly orthogonal before each step."""

from collections import defaultdict
from typing import Any

import torch
from mmyolo.registry import OPTIMIZERS
from torch import Tensor

from aerodet.accel.devices import has_fast_bfloat16

_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
_MIN_SIDE = 16  # thinner matrices, such as class outputs and depthwise kernels, are left to AdamW


def _correction(gram: Tensor) -> Tensor:
    """b·G + c·G², where G is x·xᵀ. One round turns x into a·x plus this times x."""
    _, b, c = _QUINTIC
    return torch.baddbmm(gram, gram, gram, beta=b, alpha=c)


def _product_of_rounds(gram: Tensor) -> Tensor:
    """All rounds' factors as one, from small square matrices alone. bfloat16 is too coarse for this."""
    scaled_identity = _QUINTIC[0] * torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    product = factor = scaled_identity + _correction(gram)
    for _ in range(_ROUNDS - 1):
        gram = factor @ gram @ factor
        factor = scaled_identity + _correction(gram)
        product = factor @ product
    return product


def orthogonalise(matrices: Tensor) -> Tensor:
    """Return (N, rows, columns) `matrices` with their singular values brought near 1, by Newton–Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    if has_fast_bfloat16(x.device.type):
        x = x.bfloat16()
    elif x.shape[2] > 2 * x.shape[1]:
        return _product_of_rounds(x @ x.mT) @ x
    for _ in range(_ROUNDS):
        x = torch.baddbmm(x, _correction(x @ x.mT), x, beta=_QUINTIC[0])
    return x.to(matrices.dtype)


def _is_matrix(weight: Tensor) -> bool:
    return weight.dim() > 1 and min(len(weight), weight.shape[1:].numel()) >= _MIN_SIDE


def _as_matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).flatten(1)  # for channels-last kernels, a view


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon for weight matrices and kernels, with Nesterov momentum `beta`, and AdamW for all else.

    Muon's steps are scaled to the size of AdamW's (Liu et al., 2025), so both take the same rate and decay.
    """

    def __init__(self, params: Any, beta: float = 0.9, fused: bool | None = None, **kwargs: Any) -> None:
        super().__init__(params, fused=fused, **kwargs)
        self.beta = beta
        self._step_supports_amp_scaling = False  # the loss scaler must unscale, and skip overflows, for Muon too

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and _is_matrix(weight):
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._update(weights, group["lr"], group["weight_decay"])
        super().step()
        return loss

    def _update(self, weights: list[Any], lr: float, decay: float) -> None:
        """Weights of one shape, together. Their gradients are cleared, so that AdamW passes them by."""
        for weight in weights:
            if not self.state[weight]:
                self.state[weight].update(step=torch.zeros((), device="cpu"), exp_avg=torch.zeros_like(weight))
        momenta, grads = [self.state[weight]["exp_avg"] for weight in weights], [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, grads, 1 - self.beta)
        torch._foreach_lerp_(grads, momenta, self.beta)
        steps = orthogonalise(torch.stack([_as_matrix(grad) for grad in grads]))
        size = 0.2 * max(steps.shape[1:]) ** 0.5
        steps = steps.unflatten(2, weights[0].movedim(1, -1).shape[1:]).movedim(-1, 2)
        torch._foreach_mul_(weights, 1 - lr * decay)
        torch._foreach_add_(weights, steps.unbind(), alpha=-lr * size)
        for weight in weights:
            weight.grad = None
