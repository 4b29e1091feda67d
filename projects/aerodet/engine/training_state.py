"""What a checkpoint holds besides the weights, so that a run goes on exactly where it stopped."""

from typing import Any

from mmengine.runner import IterBasedTrainLoop

from aerodet.engine.loop import FittedTrainLoop
from aerodet.trees import lookup, same
from aerodet.weights.checkpoint import plain
from aerodet.weights.meta import Meta

_RATE_KEYS = ("optim_wrapper.optimizer", "param_scheduler", "auto_scale_lr")
_LENGTH_KEYS = ("train_cfg.max_epochs", "train_cfg.max_iters")
_HOOKS_NOTES = ("best_score", "best_ckpt", "keep_ckpt_ids", "last_ckpt")  # of MMEngine's `CheckpointHook`


def _images_per_batch(runner: Any) -> int:
    return runner.train_dataloader.batch_sampler.batch_size * runner.world_size


def position_of(runner: Any, batches: int) -> Meta:
    """Return where a run stands after that many `batches`."""
    loop = runner.train_loop
    if isinstance(loop, IterBasedTrainLoop):
        return Meta(iter=batches)
    epoch, rest = divmod(batches, len(loop.dataloader))
    seconds = loop.seconds if isinstance(loop, FittedTrainLoop) else 0.0
    return Meta(epoch=epoch, samples=rest * _images_per_batch(runner), iter=batches, seconds=seconds)


def training_state(runner: Any) -> dict:
    """Return the entries of a checkpoint for the optimizer, the schedulers and the hooks."""
    notes = {key: value for key, value in runner.message_hub.runtime_info.items() if key.startswith(_HOOKS_NOTES)}
    return dict(
        optimizer=runner.optim_wrapper.state_dict(),
        param_schedulers=[scheduler.state_dict() for scheduler in runner.param_schedulers or ()],
        message_hub=dict(runtime_info=notes, log_scalars={}, resumed_keys=dict.fromkeys(notes, True)),
    )


def restore_training_state(runner: Any, checkpoint: dict, meta: Meta) -> None:
    """Put `runner` where the run in `checkpoint` stood. Rates that were given again take effect."""
    loop, wrapper, schedulers = runner.train_loop, runner.optim_wrapper, runner.param_schedulers or []
    if isinstance(loop, FittedTrainLoop):
        loop.resume_at(meta.epoch, meta.samples // _images_per_batch(runner), meta.seconds)
    elif isinstance(loop, IterBasedTrainLoop):
        loop._iter = meta.iter
    else:  # which can only begin an epoch
        loop._epoch, loop._iter = meta.epoch, meta.epoch * len(loop.dataloader)
    runner.message_hub.update_info_dict(lookup(checkpoint, "message_hub.runtime_info") or {})

    configured = [dict(group) for group in wrapper.param_groups]
    wrapper.load_state_dict(checkpoint["optimizer"])
    cfg, saved = plain(runner.cfg.to_dict()), checkpoint.get("param_schedulers", [])
    keys = (*_RATE_KEYS, *_LENGTH_KEYS) if schedulers else _RATE_KEYS
    unchanged = all(same(lookup(cfg, key), lookup(meta.config_data, key)) for key in keys)
    if unchanged and len(saved) == len(schedulers) and loop.iter == meta.iter:
        for scheduler, state in zip(schedulers, saved):
            scheduler.load_state_dict(state)
        return
    for group, values in zip(wrapper.param_groups, configured):
        group.clear()
        group.update(values)
    # A scheduler derives each rate from the one before, so the new ones run through the past once.
    stepped = [each for each in schedulers if not getattr(each, "need_val_args", False)]
    if stepped:
        for batch in range(1, loop.iter + 1):
            for scheduler in stepped:
                if not scheduler.by_epoch or batch % len(loop.dataloader) == 0:
                    scheduler.step()
