"""Short runs of a tiny network, with a record of each step."""

import math

from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from aerodet.engine.jobs import train
from helpers import ROOT

CONFIG = ROOT / "tests/tiny_config.py"


@HOOKS.register_module(force=True)
class Spy(Hook):
    priority = "LOWEST"

    def __init__(self, stop_at=None, poison_from=None, stop_validating_at=None):
        self.stop_validating_at = stop_validating_at
        self.stop_at, self.poison_from, self.steps = stop_at, poison_from, []

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == self.stop_validating_at:
            raise KeyboardInterrupt

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == self.stop_at:
            raise KeyboardInterrupt
        if runner.iter == self.poison_from:
            runner.model.backbone.stem.conv.weight.data.fill_(math.nan)
        group = runner.optim_wrapper.optimizer.param_groups[0]
        self.steps.append(dict(group, update=runner.optim_wrapper.should_update(), batch=data_batch))


def spied(scenes, folder, spy=None, config=CONFIG, **options):
    options = {"default_hooks.spy": dict(_delete_=True, type="Spy", **spy or {}), **options}
    runner = train(config, folder, **({"data_root": scenes} if scenes else {}), **options)
    return runner, next(hook for hook in runner.hooks if isinstance(hook, Spy)).steps
