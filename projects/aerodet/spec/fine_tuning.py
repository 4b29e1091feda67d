"""The recipe for going on from a detector that aerodet has trained."""

from collections.abc import Iterable
from typing import Any

from aerodet.spec.schedule import scheduler_of
from aerodet.trees import lookup

LR_FACTOR = 0.1
RATE_HOOK = "fine_tuning_rate"  # its name among the default hooks
_RATE = "optim_wrapper.optimizer.lr"


def fine_tuning_options(cfg: dict, given: Iterable[str]) -> tuple[dict[str, Any], str]:
    """Return the options that turn a complete config into one for fine-tuning, and a sentence that says them.

    Args:
        given: The dotted keys that the user's options set. These stay as they are.
    """
    options: dict[str, Any] = {"fine_tuning": None}  # it is in the other keys from now on
    if "norms" not in cfg["default_hooks"]:
        options["default_hooks.norms"] = dict(type="NormStatisticsHook", plain_means=False)
    said = "Fine-tuning"
    if _RATE not in given and lookup(cfg, _RATE):
        chosen = cfg.get("fine_tuning", {})
        factor = chosen.get("lr_factor", LR_FACTOR)
        if "lr_factor" not in chosen and not scheduler_of(cfg):
            options[f"default_hooks.{RATE_HOOK}"] = dict(type="FineTuningRateHook")
        options[_RATE] = lookup(cfg, _RATE) * factor
        said += f" at a rate of {options[_RATE]:g}, which is {factor:g} of the config's"
    if "train_cfg.schedule.warmup_bias_lr" not in given and lookup(cfg, "train_cfg.schedule") is not None:
        options["train_cfg.schedule.warmup_bias_lr"] = 0.0
    if "train_cfg.val_begin" not in given:
        options["train_cfg.val_begin"] = 0
    return options, f"{said}. The option fine_tuning=None trains by the recipe for new weights."
