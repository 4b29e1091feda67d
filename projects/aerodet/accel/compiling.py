"""`torch.compile`, or CUDA graphs, for the part of a detector whose shapes do not depend on the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.detectors import SingleStageDetector
from torch import Tensor, nn

from aerodet.accel.cuda_graphs import Graphed
from aerodet.accel.stock import inherits


class CompilableHead(ABC):
    """A head that keeps its layers apart from assignment and suppression, whose sizes depend on the data."""

    @abstractmethod
    def training_layers(self) -> str:
        """Return the name of the method that runs the head's layers in a training step."""


def compile_network(model: nn.Module, options: dict[str, Any]) -> bool:
    """Compile a detector's backbone, neck and head layers in place. Its parameters keep their names.

    Args:
        model: The detector itself, without a distributed wrapper.
        options: Arguments of `torch.compile`.

    Returns:
        False, with nothing changed, if the model's head is not one of aerodet's.
    """
    head = getattr(model, "bbox_head", None)
    if not isinstance(head, CompilableHead):
        return False
    for owner, method in ((model, "extract_feat"), (head, head.training_layers())):
        setattr(owner, method, torch.compile(getattr(owner, method), **options))
    return True


def graph_network(model: Any) -> None:
    """Have a detector's backbone, neck and head layers train as CUDA graphs, in place.

    A detector or head of a user's own class stays as it is, since it may call those layers in any order.
    """
    head = getattr(model, "bbox_head", None)
    is_ours = all(type(part).__module__.startswith("aerodet.") for part in (model, head))
    if not is_ours or not isinstance(head, CompilableHead) or head.training_layers() != "logits":
        return
    if not inherits(model, "loss", SingleStageDetector):
        return
    extract_feat, logits = model.extract_feat, model.bbox_head.logits
    graphed_feats = Graphed(extract_feat, [model.backbone, model.neck] if model.with_neck else [model.backbone])
    graphed_logits = Graphed(lambda *feats: logits(feats), [model.bbox_head.head_module])

    def feats_of(images: Tensor) -> Sequence[Tensor]:
        return graphed_feats(images) if model.training else extract_feat(images)

    def logits_of(feats: Sequence[Tensor]) -> Sequence[Tensor]:
        return graphed_logits(*feats) if model.training else logits(feats)

    model.extract_feat, model.bbox_head.logits = feats_of, logits_of
