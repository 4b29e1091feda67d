"""Have MMYOLO's registries load aerodet's parts on their first look-up, as they load their own."""

import sys
from importlib import import_module
from types import ModuleType

from aerodet.compat.import_hook import when_imported

PARTS = "aerodet.parts"


def _add_location(module: ModuleType) -> None:
    for registry in vars(module).values():
        if isinstance(registry, module.Registry) and registry.scope == "mmyolo":
            # A registry without locations falls back to importing all of MMYOLO, which PARTS does too.
            registry._locations = [*registry._locations, PARTS]


def install() -> None:
    """Tell the registries where aerodet's parts are, or load the parts now if that is too late."""
    if "mmyolo.registry" in sys.modules:  # its first look-up may be past
        import_module(PARTS)
    else:
        when_imported("mmyolo.registry", _add_location)
