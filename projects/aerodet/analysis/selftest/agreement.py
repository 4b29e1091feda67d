"""A network's outputs and gradients on a device, against the CPU's in float64.

The reference never takes the same forms as the device: a CPU is checked against a GPU's forms, and any other
device against the CPU's. So a fault in either form shows. A finite difference checks what the two share.
"""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from aerodet.accel import lean_conv
from aerodet.accel.folding import fold_norms
from aerodet.analysis.selftest.result import Mismatch
from aerodet.analysis.selftest.samples import scene_batch, untrained
from aerodet.models.heads.points import all_points, points_above
from aerodet.ops.batch_nms import Points, select_batch
from aerodet.ops.device_forms import forms_of
from aerodet.ops.nms import Selection, select

Tensors = dict[str, Tensor]
_CPU = torch.device("cpu")
# The largest relative errors of outputs and of gradients. In float32, a ReLU or a maximum that falls the other
# way moves gradients by far more than rounding does, so it is float64 that shows a small fault.
TOLERANCES = {torch.float64: (1e-8, 1e-6), torch.float32: (5e-3, 0.1)}
_FLOAT32_TRIES = 3
_SLOPE_STEP, _SLOPE_TOLERANCE = 1e-9, 1e-3
_NEGLIGIBLE = 0.02  # of the median tensor's size. Some gradients are zero but for rounding.


def _noise(like: Tensor, seed: int) -> Tensor:
    return torch.randn(like.shape, generator=torch.Generator().manual_seed(seed)).to(like)


@torch.no_grad()
def _roughen(model: nn.Module) -> None:
    """Fresh norms and offsets are the identity, which hides faults."""
    for seed, weight in enumerate(model.parameters()):
        if weight.dim() <= 1 or not weight.any():
            weight.add_(_noise(weight, seed), alpha=0.1 if weight.dim() <= 1 else 0.02)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0  # one pass then gives statistics that suit the images


@contextmanager
def _in_full_precision() -> Iterator[None]:
    """With cuDNN's TF32 off, and with the forms that only large maps would otherwise take."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), patch.object(lean_conv, "RECOMPUTE_FROM", 0):
        yield


def _outputs(model: Any, images: Tensor) -> Tensors:
    logits, sides = model.bbox_head.logits(model.extract_feat(images))
    return {"class logits": logits, "box logits": sides}


def _projection(outputs: Tensors) -> Tensor:
    """One number that depends smoothly on every output, as the loss with its assignment does not."""
    return torch.stack([(output * _noise(output, 0)).sum() for output in outputs.values()]).sum()


def _both_ways(model: Any, images: Tensor) -> tuple[Tensors, Tensors]:
    outputs = _outputs(model.train(), images)
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    return outputs, dict(zip(weights, torch.autograd.grad(_projection(outputs), list(weights.values()))))


def _largest_error(what: str, got: Tensors, expected: Tensors, tolerance: float) -> float:
    """Of the relative errors of the tensors. Beyond `tolerance`, raises a `Mismatch` that names them."""
    sizes = {name: tensor.detach().double().square().mean().sqrt().item() for name, tensor in expected.items()}
    floor = max(_NEGLIGIBLE * float(np.median(list(sizes.values()))), 1e-30)
    errors = {}
    for name, tensor in expected.items():
        difference = got[name].detach().cpu().double() - tensor.detach()
        errors[name] = difference.square().mean().sqrt().item() / max(sizes[name], floor)
    if wrong := [name for name, error in errors.items() if not error <= tolerance]:
        # Gradients flow from the last layer to the first, so the last wrong one is nearest to the fault.
        raise Mismatch(
            f"{what}: {len(wrong)} of {len(errors)} differ by more than {tolerance:g}. "
            f"The last is {wrong[-1]}, by {errors[wrong[-1]]:.2g}.",
            {name: errors[name] for name in wrong},
        )
    return max(errors.values())


@torch.no_grad()
def _check_slope(reference: Any, images: Tensor, gradients: Tensors) -> None:
    """Moves each weight by about as much as makes its tensor count equally, and measures the change."""
    model, heights = copy.deepcopy(reference), []
    typical = torch.stack([gradient.norm() for gradient in gradients.values()]).median()
    direction = {
        name: _noise(gradient, seed) * typical / gradient.norm().clamp(min=typical)
        for seed, (name, gradient) in enumerate(gradients.items())
    }
    for step in (_SLOPE_STEP, -2 * _SLOPE_STEP):
        for name, change in direction.items():
            model.get_parameter(name).add_(change, alpha=step)
        heights.append(_projection(_outputs(model, images)))
    terms = torch.stack([(gradients[name] * change).sum() for name, change in direction.items()])
    error = float(((heights[0] - heights[1]) / (2 * _SLOPE_STEP) - terms.sum()).abs() / terms.norm())
    if not error <= _SLOPE_TOLERANCE:
        raise Mismatch(f"the CPU's float64 gradients differ from a finite difference by {error:.2g}")


def _losses(model: Any, outputs: Any, labels: dict[str, Any], device: torch.device) -> Tensors:
    """The losses of given head outputs, with their gradients. Equal inputs give an equal assignment."""
    head = copy.deepcopy(model.bbox_head).to(device)
    leaves = [[level.detach().float().to(device).requires_grad_() for level in kind] for kind in outputs]
    losses = head.loss_by_feat(*leaves, labels["bboxes_labels"].to(device), labels["img_metas"])
    torch.autograd.backward(list(losses.values()))
    grads = (torch.cat([level.grad.flatten() for level in kind]) for kind in leaves)
    return losses | dict(zip(("class gradient", "box gradient", "bin gradient"), grads))


@torch.no_grad()
def _predictions(model: Any, images: Tensor) -> Tensors:
    """Every point's box and scores as detection computes them, image by image."""
    fold_norms(model.eval())
    points = points_above(model.bbox_head, model.extract_feat(images), -1)
    boxes, scores = (torch.from_numpy(np.stack(column)) for column in zip(*points.by_image(len(images))))
    return dict(boxes=boxes, scores=scores)


def _reference_forms(device: torch.device) -> AbstractContextManager:
    return forms_of("cuda" if device.type == "cpu" else "cpu")


def _compare_pass(
    model: Any, images: Tensor, expected: tuple[Tensors, Tensors], device: torch.device, dtype: torch.dtype
) -> str:
    """The largest errors of one training pass in `dtype`, in words.

    In float32, one value that falls on the other side of a kink can spoil a small tensor's gradient. That is
    luck, which a little noise on the images changes, where a fault stays.
    """
    name, (output_tolerance, gradient_tolerance) = str(dtype).removeprefix("torch."), TOLERANCES[dtype]
    tries_left = _FLOAT32_TRIES if dtype == torch.float32 else 1
    while True:
        got = _both_ways(copy.deepcopy(model).to(device, dtype), images.to(device, dtype))
        first = _largest_error(f"outputs in {name}", got[0], expected[0], output_tolerance)
        try:
            second = _largest_error(f"gradients in {name}", got[1], expected[1], gradient_tolerance)
            return f"{first:.0e} and {second:.0e} in {name}"
        except Mismatch:
            tries_left -= 1
            if not tries_left:
                raise
        images = images + 0.02 * _noise(images, tries_left)
        with _reference_forms(device):
            expected = _both_ways(copy.deepcopy(model).double(), images.double())


def compare_network(config: str, device: torch.device) -> str:
    """Check a network's training pass, loss and predictions on `device`.

    Returns:
        The largest errors, in words.

    Raises:
        Mismatch: If any is beyond its tolerance.
    """
    model, (images, labels) = untrained(config), scene_batch(2, 96, 64, _CPU)
    _roughen(model)
    reference, exact_images = copy.deepcopy(model).double(), images.double()
    with _reference_forms(device):
        outputs, gradients = _both_ways(reference, exact_images)
        _check_slope(reference, exact_images, gradients)
        with torch.no_grad():
            head_outputs = reference(exact_images)
            points = all_points(reference.eval().bbox_head, reference.extract_feat(exact_images))
        losses = _losses(model, head_outputs, labels, _CPU)

    found = []
    with _in_full_precision():
        for dtype in TOLERANCES:
            if dtype == torch.float64 and device.type == "mps":
                continue
            found.append(_compare_pass(model, images, (outputs, gradients), device, dtype))
        tolerance = TOLERANCES[torch.float32][0]
        _largest_error("losses", _losses(model, head_outputs, labels, device), losses, tolerance)
        predictions = _predictions(reference.to(device, torch.float32), images.to(device))
        _largest_error("predictions", predictions, dict(zip(("boxes", "scores"), points)), tolerance)
    return f"outputs and {len(gradients)} gradients within {', '.join(found)}"


def compare_suppression(device: torch.device) -> str:
    """Check that NMS on `device` keeps the boxes that OpenCV keeps, and return how many those are."""
    generator, count = torch.Generator().manual_seed(0), 3
    corners, sides = (torch.rand(3000, 2, generator=generator) * scale for scale in (100, 40))
    boxes, scores = torch.cat([corners, corners + sides + 2], dim=1), torch.rand(3000, 4, generator=generator)
    points, rules = Points(torch.arange(3000) % count, boxes, scores), Selection(0.3, 0.5, True, 300)
    with forms_of("cuda" if device.type == "cpu" else None):
        got = select_batch(Points(*(column.to(device) for column in points)), count, rules)
    for found, candidates in zip(got, points.by_image(count), strict=True):
        if not all(map(np.array_equal, found, select(*candidates, rules))):
            raise Mismatch("it keeps other boxes than OpenCV does")
    return f"keeps the same {sum(len(found.scores) for found in got)} boxes as OpenCV"
