"""`mmcv._ext` for mmcv-lite, without which `mmdet.models` cannot be imported.

The finder goes last on `sys.meta_path`, so compiled MMCV always wins.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

NAME = "mmcv._ext"


def _nms(boxes: Any, scores: Any, iou_threshold: float, offset: int) -> Any:
    from torchvision.ops import nms

    boxes = boxes.float()
    if offset:
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    return nms(boxes, scores.float(), iou_threshold)


def _absent(op: str) -> Callable[..., NoReturn]:
    if op.startswith("__"):
        raise AttributeError(op)

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        # MMEngine and MMDetection probe these two for their environment report, and expect ImportError.
        kind = (
            ModuleNotFoundError if op in ("get_compiler_version", "get_compiling_cuda_version") else RuntimeError
        )
        raise kind(
            f"MMCV's op '{op}' needs compiled MMCV, and this environment has mmcv-lite. Get it with "
            "`micromamba install -c conda-forge mmcv=2.0.1` or `mim install mmcv==2.0.1`; see docs/install.md."
        )

    return refuse


class _StandIn(Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == NAME else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(nms=_nms, __getattr__=_absent)


def install() -> None:
    """Offer the stand-in to Python's import system."""
    sys.meta_path.append(_StandIn())


@cache
def has_compiled_mmcv() -> bool:
    """Return whether `mmcv._ext` is MMCV's own, and not the stand-in."""
    return not isinstance(import_module(NAME).__loader__, _StandIn)
