"""`pkgutil.find_loader`, which Python 3.14 has dropped, for the two modules that look for MMCV's ops with it."""

import pkgutil
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

from aerodet.compat.import_hook import when_imported


def _find_loader(name: str) -> Any:
    spec = find_spec(name)
    return None if spec is None else spec.loader


def _patch(module: ModuleType) -> None:
    vars(module).update(pkgutil=SimpleNamespace(find_loader=_find_loader))


def install() -> None:
    """Patch those modules, now or when they are imported, if this Python needs it."""
    if not hasattr(pkgutil, "find_loader"):
        when_imported("mmengine.utils.dl_utils.misc", _patch)
        when_imported("mmcv.utils.ext_loader", _patch)
