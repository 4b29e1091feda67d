"""Starting the output of a class with a new name from the old classes that fire on its labelled objects.

P points, C channels, K old classes.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aerodet.models.heads.sparse_head import batch_truths

MAX_PIXELS = 10 * 640 * 640  # of training samples that are looked at
FIRING_SCORE = 0.2
MIN_SHARE = 0.6  # of an old class's firing points that must lie on a new class's objects
_QUIET_SCORE, _QUIET_SHARE = 0.01, 0.02  # of the points below this score, only this share is kept
_NEWTON_STEPS = 12
# Where the start is sure and wrong, the loss is nearly flat, and a full step overshoots many times over.
_STEP_SHARES = (1, 0.5, 0.2, 0.05, 0.01, 0.002, 0.0004, 0)


def _sample_points(model: Any, batches: Iterable, old: Sequence[tuple[Tensor, Tensor]], count: int) -> list:
    """For each level: features (P, C), old logits (P, K), the classes of the boxes around each, and weights."""
    head = model.bbox_head
    outputs = [branch[-1] for branch in head.head_module.cls_preds]
    inputs: dict[nn.Module, Tensor] = {}
    handles = [
        layer.register_forward_pre_hook(lambda layer, args: inputs.update({layer: args[0]})) for layer in outputs
    ]
    found: list[list] = [[] for _ in outputs]
    random, pixels = torch.Generator().manual_seed(0), 0
    for batch in batches:
        data = model.data_preprocessor(batch, True)
        head.head_module(model.extract_feat(data["inputs"]))
        samples = data["data_samples"]
        truths = batch_truths(
            samples["bboxes_labels"] if isinstance(samples, dict) else [s.gt_instances for s in samples]
        )
        for level, (layer, stride) in enumerate(zip(outputs, head.featmap_strides)):
            features = inputs[layer].permute(0, 2, 3, 1).float().cpu()
            logits = F.linear(features, *old[level])
            loud = logits.amax(-1).sigmoid() > _QUIET_SCORE
            keep = loud | (torch.rand(loud.shape, generator=random) < _QUIET_SHARE)
            inside = torch.zeros(*loud.shape, count, dtype=torch.bool)
            cells = (truths.boxes / stride - 0.5).ceil().clamp(min=0).long().tolist()
            for image, label, (left, top, right, bottom) in zip(
                truths.images.tolist(), truths.labels.tolist(), cells
            ):
                if label >= 0:
                    inside[image, top:bottom, left:right, label] = True
            found[level].append(
                (features[keep], logits[keep], inside[keep], torch.where(loud, 1, 1 / _QUIET_SHARE)[keep])
            )
        pixels += data["inputs"][:, 0].numel()
        if pixels >= MAX_PIXELS:
            break
    for handle in handles:
        handle.remove()
    return [[torch.cat(column) for column in zip(*level)] for level in found]


def _members(logits: Tensor, inside: Tensor) -> list[int]:
    """The old classes that fire mostly where `inside` is true; failing those, the one that fires there most."""
    firing = logits.sigmoid() > FIRING_SCORE
    hits = firing[inside].sum(0)
    mostly = (hits >= 3) & (hits >= MIN_SHARE * firing.sum(0))
    if mostly.any():
        return mostly.nonzero().flatten().tolist()
    return [int(hits.argmax())] if hits.max() >= 3 else []


def _fitted(features: Tensor, targets: Tensor, weights: Tensor, start: Tensor) -> Tensor:
    """Logistic regression by Newton's method. Its weights, with the bias last, stay near `start` if in doubt."""
    x, solution = F.pad(features, (0, 1), value=1).double(), start.double()
    prior = torch.eye(len(start), dtype=torch.float64)

    def loss(candidate: Tensor) -> Tensor:
        misfit = F.binary_cross_entropy_with_logits(
            x @ candidate, targets.double(), weights.double(), reduction="sum"
        )
        return misfit + (candidate - start).square().sum() / 2

    for _ in range(_NEWTON_STEPS):
        scores = (x @ solution).sigmoid()
        gradient = x.T @ (weights * (scores - targets)) + solution - start
        curvature = (x * (weights * scores * (1 - scores))[:, None]).T @ x + prior
        step = torch.linalg.solve(curvature, gradient)
        solution = min((solution - share * step for share in _STEP_SHARES), key=loss)
    return solution.float()


@torch.no_grad()
def start_new_classes(
    model: Any, batches: Iterable, old: Sequence[tuple[Tensor, Tensor]], new: Sequence[int]
) -> dict[int, list[int]]:
    """Set the outputs of the classes `new` to give the best score of the old classes that fire on their objects.

    Args:
        model: A detector with a YOLOv8 head, whose other layers are those of the old model.
        batches: Training batches, as the loader gives them.
        old: For each level, the old class outputs' weight (K, C) and bias.
        new: Places among the model's classes.

    Returns:
        For each of `new` on whose objects something fires, the places of those old classes.
    """
    training, outputs = model.training, [branch[-1] for branch in model.bbox_head.head_module.cls_preds]
    levels = _sample_points(model.eval(), islice(batches, 200), old, outputs[0].out_channels)
    model.train(training)
    all_logits, all_inside = (torch.cat([level[column] for level in levels]) for column in (1, 2))
    origins = {label: members for label in new if (members := _members(all_logits, all_inside[:, label]))}
    for label, members in origins.items():
        commonest = members[int((all_logits[:, members].sigmoid() > FIRING_SCORE).sum(0).argmax())]
        for layer, (weight, bias), (features, logits, _, weights) in zip(outputs, old, levels):
            start = torch.cat([weight[commonest], bias[commonest, None]])
            solution = _fitted(features, logits[:, members].amax(1).sigmoid(), weights, start)
            layer.weight[label, :, 0, 0], layer.bias[label] = solution[:-1].to(layer.weight), solution[-1]
    return origins
