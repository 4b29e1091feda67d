"""Which checks run, and their report."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch

from aerodet.accel.devices import pick_device
from aerodet.analysis.selftest import agreement, speed, training
from aerodet.analysis.selftest.environment import describe
from aerodet.analysis.selftest.result import CheckResult, Unavailable, attempt
from aerodet.errors import AerodetError
from aerodet.files import write_text
from aerodet.spec.config import load_config, shipped_configs
from aerodet.trees import walk

_TIMED = ("aerodet_n_visdrone", "ptcdet_n_visdrone", "cpdd_n_visdrone")
_TRAINED = ("aerodet_n_visdrone", "ptcdet_n_demo", "cpdd_n_demo")


def _shipped_networks() -> list[str]:
    return [name for name in shipped_configs() if name.endswith("_visdrone")]


def _if_installed(check: Callable[[str, torch.device], str], config: str, device: torch.device) -> str:
    needs_timm = any(node.get("type") == "TimmBackbone" for node in walk(load_config(config).to_dict()["model"]))
    if needs_timm and not find_spec("timm"):
        raise Unavailable("timm is not installed")
    return check(config, device)


def _checks(
    device: torch.device, parts: Sequence[str], models: Sequence[str]
) -> Iterator[tuple[str, Callable[[], str]]]:
    """Training comes last, because it changes settings of the whole process."""
    if "gradients" in parts:
        for config in models or _shipped_networks():
            yield config, partial(_if_installed, agreement.compare_network, config, device)
        yield "NMS", partial(agreement.compare_suppression, device)
    if "speed" in parts:
        for config in models or _TIMED:
            yield f"speed of {config}", partial(_if_installed, speed.measure, config, device)
    if "training" in parts:
        for config in _TRAINED:
            yield f"training {config}", partial(training.train_briefly, config, device)
        yield "training in two processes", partial(training.train_in_two_processes, _TRAINED[1], device)


def selftest(device: str | None, parts: Sequence[str], models: Sequence[str], out: Path) -> list[CheckResult]:
    """Run the checks, and print each result as it comes.

    Args:
        device: The device to check; None is the default one.
        parts: Any of "gradients", "speed" and "training".
        models: The shipped networks to compare and to time. Without any, all are compared and three are timed.
        out: The report. It is saved before each check too, so that it names one that crashes the process.

    Returns:
        The result of each check.
    """
    if unknown := [name for name in models if name not in _shipped_networks()]:
        raise AerodetError(f"--models: {unknown[0]} is not one of {', '.join(_shipped_networks())}")
    place, results = pick_device(device), list[CheckResult]()
    disabled = logging.root.manager.disable
    logging.disable(logging.INFO)  # MMEngine would list every layer that it initialises
    try:
        environment = describe(place)
        print("\n".join(f"{name:<24}{value}" for name, value in environment.items()), end="\n\n", flush=True)

        def save(unfinished: str | None) -> None:
            report = dict(environment=environment, checks=list(map(asdict, results)), unfinished=unfinished)
            write_text(out, json.dumps(report, indent=1, ensure_ascii=False) + "\n")

        for name, check in _checks(place, parts, models):
            save(name)
            results.append(attempt(name, check))
            print(f"{results[-1].status:<9}{name}: {results[-1].summary}", flush=True)
        save(None)
    finally:
        logging.disable(disabled)
    return results
