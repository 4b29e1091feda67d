"""List the shipped configs."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> None:
    from aerodet.spec.config import shipped_configs

    for name, path in shipped_configs().items():
        print(f"{name:32} {path}")
