"""The `aerodet` command. Its modules parse arguments, and import what they run only when they run it."""

import argparse
from collections.abc import Sequence

import aerodet
from aerodet.cli import (
    compare,
    configs,
    data,
    demo,
    detect,
    export,
    heatmap,
    profile,
    score,
    sweep,
    test,
    tool,
    train,
)
from aerodet.console import guarded

_MODULES = (demo, train, test, detect, export, score, data, sweep, heatmap, compare, profile, tool, configs)
COMMANDS = {module.__name__.rpartition(".")[2]: module for module in _MODULES}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="aerodet", description="Small-object detection for drone imagery.")
    parser.add_argument("--version", action="version", version=f"aerodet {aerodet.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    args = parser.parse_args(argv)
    return guarded(lambda: COMMANDS[args.command].run(args))
