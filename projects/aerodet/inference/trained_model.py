"""A checkpoint or an export, described."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aerodet.errors import AerodetError
from aerodet.inference.runtimes import Runtime
from aerodet.spec.config import Draft
from aerodet.spec.model import ModelSpec, own_test_steps


@dataclass
class TrainedModel:
    """A checkpoint or an export, and all that decides how it runs.

    Args:
        named: The config that the user named for it, if any.
        cfg: Its complete config. An export's has only what scoring reads.
        info: The same, as the values that run it.
        notes: What to tell the user about its config.
        load: Builds the runtime.
    """

    path: Path
    named: Draft | None
    cfg: dict
    info: ModelSpec
    notes: list[str]
    load: Callable[[], Runtime]

    def load_for_images(self) -> Any:
        """Return the runtime for a use that scales images itself, and so cannot run other steps on them."""
        if steps := own_test_steps(self.cfg):
            raise AerodetError(
                f"{self.path}: its test pipeline has the step {steps[0]}, which only `aerodet test` and "
                "MMDetection's inference_detector run. Name a config without that step with --config."
            )
        return self.load()
