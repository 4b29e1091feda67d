"""The result of one check."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal


class Mismatch(Exception):
    """A check ran, and its result is wrong. `details` go into the report's file."""

    def __init__(self, message: str, details: Any = None) -> None:
        super().__init__(message)
        self.details = details


class Unavailable(Exception):
    """A check cannot run on this machine, which is no fault."""


@dataclass
class CheckResult:
    name: str
    status: Literal["ok", "FAILED", "skipped"]
    summary: str
    details: Any = None


def attempt(name: str, check: Callable[[], str]) -> CheckResult:
    """Run `check`, and return its result under `name`. Whatever it raises fails that check alone."""
    try:
        return CheckResult(name, "ok", check())
    except Unavailable as reason:
        return CheckResult(name, "skipped", str(reason))
    except Mismatch as mismatch:
        return CheckResult(name, "FAILED", str(mismatch), mismatch.details)
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        trace = traceback.format_exc().replace(str(Path.home()), "~")
        return CheckResult(name, "FAILED", f"{type(error).__name__}: {first_line}", trace.splitlines())
