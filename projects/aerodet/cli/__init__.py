"""The `aerodet` command.

Each module here is a command of that name, but for `common`. Its `add_arguments` declares the flags. Its `run`
takes them parsed, may return an exit status, and only then imports what it needs.
"""

import argparse
import pkgutil
from collections.abc import Sequence
from importlib import import_module

import aerodet
from aerodet.console import guarded


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status."""
    parser = argparse.ArgumentParser(prog="aerodet", description="Small-object detection for drone imagery.")
    parser.add_argument("--version", action="version", version=f"aerodet {aerodet.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "common"]
    modules = {name: import_module(f"{__name__}.{name}") for name in names}
    for name, module in modules.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    args = parser.parse_args(argv)
    return guarded(lambda: modules[args.command].run(args))
