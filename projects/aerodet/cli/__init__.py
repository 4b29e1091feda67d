"""The `aerodet` command. Its modules parse arguments, and import what they run only when they run it."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

import aerodet
from aerodet.cli import configs, data, demo, detect, export, score, test, train
from aerodet.cli.common import complain, quiet_upstream
from aerodet.errors import AerodetError

COMMANDS = dict(
    demo=demo, train=train, test=test, detect=detect, export=export, score=score, data=data, configs=configs
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="aerodet", description="Small-object detection for drone imagery.")
    parser.add_argument("--version", action="version", version=f"aerodet {aerodet.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # class and file names may be in any script
    quiet_upstream()
    sys.path.append(os.getcwd())  # for a config's `custom_imports`
    try:
        return COMMANDS[args.command].run(args) or 0
    except (AerodetError, OSError) as error:
        if os.environ.get("AERODET_DEBUG"):
            raise
        complain(f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error)
        return 1
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
