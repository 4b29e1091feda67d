"""Refusing an option that nothing would read."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from aerodet.datasets.source import Source
from aerodet.errors import AerodetError
from aerodet.spec.schedule import Schedule
from aerodet.spec.sections import LOADERS
from aerodet.spec.settings import SETTINGS
from aerodet.trees import DELETE, lookup, type_of, walk

# The top-level keys that something reads. Any other is a variable of the config file's own.
MODEL_KEYS = ("model", "classes", "image_size", "model_scale", "deform_backend", "custom_imports")
TRAINING_KEYS = (
    *("epochs", "minutes", "batch_size", "weights", "fine_tuning", "load_from", "resume", "compile"),
    *("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "auto_scale_lr"),
    *("val_dataloader", "val_cfg", "val_evaluator", "find_unused_parameters", "sync_bn", "model_wrapper_cfg"),
    *("activation_checkpointing", "efficient_conv_bn_eval"),
)
_OTHER_KEYS = (
    *("test_dataloader", "test_cfg", "test_evaluator", "tta_model", "tta_pipeline", "data_preprocessor"),
    *("default_hooks", "custom_hooks", "visualizer", "log_processor", "log_level", "experiment_name"),
    *("work_dir", "device", "launcher", "env_cfg", "randomness", "default_scope", "runner_type"),
)
READ_KEYS = tuple(dict.fromkeys([*SETTINGS, *MODEL_KEYS, *TRAINING_KEYS, *_OTHER_KEYS]))

SPEED_KEYS = ("num_workers", "persistent_workers", "pin_memory", "prefetch_factor", "cache_gb", "disk_cache_gb")
_LOADER_KEYS = (
    *("dataset", "sampler", "batch_sampler", "batch_size", "collate_fn", "drop_last", "num_batch_per_epoch"),
    *("num_workers", "persistent_workers", "pin_memory", "pin_memory_device", "prefetch_factor", "timeout"),
    *("worker_init_fn", "multiprocessing_context", "in_order", "disable_subprocess_warning"),
)
_NMS_KEYS = ("type", "iou_threshold", "class_agnostic", "split_thr", "sigma", "min_score", "method", "offset")
_DETECTION_KEYS = ("multi_label", "score_thr", "nms_pre", "nms", "max_per_img")
# The keys of the dicts that name no part, by how their own dotted key ends.
_PLAIN_DICTS = {
    **dict.fromkeys(LOADERS, _LOADER_KEYS),
    "train_cfg.schedule": tuple(each.name for each in fields(Schedule)),
    "model.train_cfg": (
        "assigner",
        "initial_assigner",
        "initial_epoch",
        "sampler",
        "allowed_border",
        "pos_weight",
    ),
    "model.test_cfg": (*_DETECTION_KEYS, "yolox_style", "min_bbox_size"),
    "nms": _NMS_KEYS,
    "tta_cfg": ("nms", "max_per_img"),
    "optim_wrapper": (
        *("type", "constructor", "optimizer", "paramwise_cfg", "clip_grad", "accumulative_counts"),
        *("amp", "loss_scale", "dtype"),
    ),
    "clip_grad": ("type", "max_norm", "norm_type", "clip_value", "error_if_nonfinite", "foreach"),
    "fine_tuning": ("lr_factor",),
    "auto_scale_lr": ("enable", "base_batch_size"),
    "randomness": ("seed", "diff_rank_seed", "deterministic"),
    "env_cfg": ("cudnn_benchmark", "mp_cfg", "dist_cfg", "resource_limit"),
    "mp_cfg": ("mp_start_method", "opencv_num_threads"),
    "custom_imports": ("imports", "allow_failed_imports"),
    "metainfo": ("classes", "palette"),
    "filter_cfg": ("filter_empty_gt", "min_size", "bbox_min_size"),
}
# Scoring an export reads these keys of parts that it does not import.
_WITHOUT_PYTORCH = dict(
    AerialDataset=tuple(each.name for each in fields(Source)),
    ProtocolMetric=("protocols", "conf"),
    TestLoop=("fp16",),
    TiledTestLoop=("tile", "overlap"),
)
_NAMED_FREELY = ("default_hooks", "rename", "custom_keys", "keymap")
# What builds a part takes these out of its config first.
_BUILDERS_KEYS = ("type", "priority", "stages", "requires_grad", "batch_size_per_gpu")


def _keys_in(value: Any, key: str) -> Iterator[str]:
    """The dotted key of everything that an override sets."""
    yield key
    if isinstance(value, dict | list | tuple):
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _keys_in(child, f"{key}.{name}")


def _accepted(cfg: dict, parent: str) -> tuple[str, ...] | None:
    """The keys that the dict at `parent` may have; None if that cannot be known."""
    node = lookup(cfg, parent)
    if parent == "model.test_cfg" and type_of(lookup(cfg, "model.bbox_head")) == "SparseYOLOv8Head":
        return _DETECTION_KEYS
    if parent == "model.train_cfg" and type_of(lookup(cfg, "model.bbox_head")) == "SparseYOLOv8Head":
        return ("assigner",)
    for ending, keys in _PLAIN_DICTS.items():
        if f".{parent}".endswith(f".{ending}"):
            return keys
    if not type_of(node) or parent.endswith(("norm_cfg", "act_cfg", "conv_cfg", "init_cfg", "roi_layer")):
        return None
    from aerodet.weights.registered import arguments_of  # which imports PyTorch

    arguments = arguments_of(node)
    if arguments is None:
        return None
    schedule = ["schedule"] if parent == "train_cfg" else []  # which the runner takes for any loop
    return (*arguments, *_WITHOUT_PYTORCH.get(type_of(node), ()), *_BUILDERS_KEYS, *schedule)


def _suggestion(cfg: dict, key: str, siblings: Iterable[str]) -> str:
    """The nearest key beside `key`, or else the key of that name elsewhere in the config."""
    parent, _, name = key.rpartition(".")
    everywhere = [found for top in READ_KEYS if top in cfg for found in _keys_in(cfg[top], top)]
    beside = difflib.get_close_matches(name, [each for each in siblings if each != name], n=1, cutoff=0.5)
    namesakes = [each for each in everywhere if each.endswith(f".{name}") and each != key]
    close = difflib.get_close_matches(name, [each for each in siblings if each != name], n=1, cutoff=0.75)
    if namesakes and not close:
        return f" Did you mean {min(namesakes, key=len)}?"
    if not beside:
        return ""
    return f" Did you mean {parent}.{beside[0]}?" if parent else f" Did you mean {beside[0]}?"


def _has_users_model_part(cfg: dict) -> bool:
    from aerodet.weights.registered import is_users_part  # which imports PyTorch

    return any(is_users_part(node["type"]) for node in walk(cfg["model"]) if "type" in node)


def _is_read(before: dict, cfg: dict, key: str) -> tuple[bool, Iterable[str]]:
    """Whether something reads `key`, and the keys that could stand in its place."""
    parent, _, name = key.rpartition(".")
    if not parent:
        return name in READ_KEYS, READ_KEYS
    node, old = lookup(cfg, parent), lookup(before, parent)
    siblings = list(old) if isinstance(old, dict) else []
    if name in (DELETE, "_scope_", *siblings) or not isinstance(node, dict):
        return True, ()
    if parent.rpartition(".")[2] in _NAMED_FREELY:
        return parent != "default_hooks" or bool(type_of(node[name])), siblings
    if name in _WITHOUT_PYTORCH.get(type_of(node), ()):
        return True, ()
    accepted = _accepted(cfg, parent)
    if accepted is None:
        return not difflib.get_close_matches(name, map(str, siblings), cutoff=0.85), siblings
    if name not in accepted and parent in ("model.train_cfg", "model.test_cfg"):
        return not difflib.get_close_matches(name, accepted, cutoff=0.75) and _has_users_model_part(cfg), accepted
    return name in accepted, accepted


def check_options(before: dict, cfg: dict, options: dict[str, Any], origin: str) -> None:
    """Refuse the first key in `options` that nothing reads.

    Args:
        before, cfg: The config without them, and with them merged in.
        origin: What to call the config in a message.
    """
    for option, value in options.items():
        names = option.split(".")
        above = [".".join(names[:end]) for end in range(1, len(names))]
        for key in (*above, *([option] if option in SETTINGS else _keys_in(value, option))):
            read, siblings = _is_read(before, cfg, key)
            if not read:
                cause = f"nothing reads the option {key}"
                if key in before:
                    cause += ", which is only a variable in the config's file"
                raise AerodetError(f"{origin}: {cause}.{_suggestion(cfg, key, list(map(str, siblings)))}")


def require_model_options(options: Iterable[str], command: str) -> None:
    """Refuse the real keys that say nothing about the model, for a `command` that only builds one."""
    for key in options:
        if key.partition(".")[0] in READ_KEYS and key.partition(".")[0] not in MODEL_KEYS:
            raise AerodetError(f"{command} does not read the option {key}; it reads {', '.join(MODEL_KEYS)}")
