"""Batch norms that share their statistics among ranks, and still compute all that they did.

PyTorch's converter replaces every subclass of batch norm with a plain `SyncBatchNorm`. That drops whatever the
subclass adds, such as the activation in timm's `BatchNormAct2d`.
"""

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from aerodet.accel.stock import has_hooks, inherits
from aerodet.errors import AerodetError
from aerodet.extras import require


def _synchronised(norm: _BatchNorm, name: str) -> nn.Module:
    if not has_hooks(norm):
        if inherits(norm, "forward", _BatchNorm):
            return nn.SyncBatchNorm.convert_sync_batchnorm(norm)
        if type(norm).__module__.startswith("timm."):
            return require("timm.layers", "timm").convert_sync_batchnorm(norm).train(norm.training)
    raise AerodetError(
        f"{name} is a {type(norm).__name__} with a `forward` or a hook of its own, which SyncBN would drop; "
        "set model.use_syncbn=False"
    )


def synchronise_norms(model: nn.Module) -> None:
    """Turn the batch norms of `model` into synchronised ones, in place, with the same parameters."""
    for name, norm in list(model.named_modules(remove_duplicate=False)):
        if isinstance(norm, _BatchNorm) and not isinstance(norm, nn.SyncBatchNorm):
            parent, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(parent), attribute, _synchronised(norm, name))
