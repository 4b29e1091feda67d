"""`torch.compile` for the part of a detector whose shapes do not depend on the data."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import nn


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
