"""What lets one of MMYOLO's or MMDetection's own configs take `--data` and `--epochs`, and keep its recipe."""

from aerodet.errors import AerodetError
from aerodet.spec.sections import LOADERS, datasets_of
from aerodet.trees import nodes_of, type_of, walk

_LAST_STAGE_MAX_SHARE = 0.2
_KEPT_KEYS = ("pipeline", "filter_cfg", "indices", "metainfo", "_scope_")
_DEFAULT_META_KEYS = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor")


def use_aerial_datasets(cfg: dict) -> None:
    """Put aerodet's readers and protocols in the place of those for one data set's files. Pipelines stay."""
    for node in walk([cfg.get(name) for name in LOADERS]):
        if node.get("with_mask"):
            raise AerodetError(
                "this config trains on masks, and --data reads boxes alone. Name its own files instead: "
                "--cfg-options train_dataloader.dataset.data_root=ROOT train_dataloader.dataset.ann_file=FILE"
            )
    for loader in LOADERS:
        training = loader == "train_dataloader"
        for dataset in datasets_of(cfg, loader):
            if type_of(dataset) != "AerialDataset":
                kept = {key: dataset[key] for key in _KEPT_KEYS if key in dataset}
                dataset.clear()
                dataset.update(kept, type="mmyolo.AerialDataset", split="train" if training else "val")
                dataset["test_mode"] = not training
            if not training:
                for step in nodes_of(dataset, "PackDetInputs"):
                    step["meta_keys"] = (*step.get("meta_keys", _DEFAULT_META_KEYS), "record")
    for key in ("val_evaluator", "test_evaluator"):
        if cfg.get(key) is not None:
            cfg[key] = dict(type="mmyolo.ProtocolMetric")
    for hook in nodes_of(cfg.get("default_hooks"), "CheckpointHook"):
        if hook.get("save_best"):  # which may name a score of the metric that has gone
            hook["save_best"] = "auto"


def _last_stage(epochs: int, old_total: int, new_total: int) -> int:
    """A last stage, such as that without mosaic, keeps its length, but takes at most a fifth of a short run."""
    return min(epochs, round(new_total * max(_LAST_STAGE_MAX_SHARE, epochs / old_total)))


def move_epoch_marks(cfg: dict, epochs: int) -> None:
    """Fit all that `cfg` derives from its number of epochs to `epochs`."""
    old = cfg["train_cfg"].get("max_epochs")
    if not old or old == epochs:
        return
    for hook in walk([cfg.get("default_hooks"), cfg.get("custom_hooks")]):
        if hook.get("max_epochs") == old:
            hook["max_epochs"] = epochs
        if hook.get("switch_epoch", old) < old:
            hook["switch_epoch"] = epochs - _last_stage(old - hook["switch_epoch"], old, epochs)
        elif hook.get("switch_epoch") == old:
            hook["switch_epoch"] = epochs
        if "num_last_epochs" in hook:
            hook["num_last_epochs"] = _last_stage(hook["num_last_epochs"], old, epochs)
    if intervals := cfg["train_cfg"].get("dynamic_intervals"):
        cfg["train_cfg"]["dynamic_intervals"] = [
            (epochs - _last_stage(old - start, old, epochs), interval) for start, interval in intervals
        ]
    schedulers = [node for node in walk(cfg.get("param_scheduler")) if "type" in node]
    if any(each.get("by_epoch", True) and each.get("end") == old for each in schedulers):
        for scheduler in schedulers:
            if scheduler.get("by_epoch", True):
                _stretch(scheduler, epochs / old)
        cfg["param_scheduler"] = [each for each in schedulers if each.get("begin", 0) < each.get("end", epochs)]


def _stretch(scheduler: dict, factor: float) -> None:
    for key in ("begin", "end", "T_max"):
        if key in scheduler:
            scheduler[key] = round(scheduler[key] * factor)
    if "T_max" in scheduler:
        scheduler["T_max"] = max(scheduler["T_max"], 1)
    if "milestones" in scheduler:
        scheduler["milestones"] = [max(round(epoch * factor), 1) for epoch in scheduler["milestones"]]
