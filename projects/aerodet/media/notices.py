"""Warnings that would otherwise come with every image."""

import sys

from tqdm import tqdm

_said: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Print `message`, unless this process has already warned about `topic`."""
    if topic not in _said:
        _said.add(topic)
        tqdm.write(f"aerodet: warning: {message}", file=sys.stderr)
