"""The description of a test."""

from dataclasses import dataclass
from typing import Any

from aerodet.datasets.source import Source
from aerodet.errors import AerodetError
from aerodet.evaluation.protocols import fitting_protocols
from aerodet.spec.config import Draft
from aerodet.spec.model import PLAIN_STEPS, ModelSpec, steps_for_testing
from aerodet.spec.options import SPEED_KEYS
from aerodet.spec.run_data import RunData, testing_data
from aerodet.trees import lookup, nodes_of, type_of, walk

_PLAIN_DATASET_KEYS = ("type", "data_root", "metainfo", "pipeline", "test_mode", *SPEED_KEYS, "_scope_")
_PLAIN_TTA_STEPS = {*PLAIN_STEPS, "TestTimeAug", "RandomFlip"}


@dataclass
class ScoringSpec:
    """All that decides a test, besides the model.

    Args:
        data: Its images.
        protocols, breakdown_conf: What they are scored by, and the score threshold of the breakdown.
        mirror: Whether each image is also run mirrored.
        own_parts: The parts of the config that only MMEngine's test loop can run.
        hooks, metrics: The configs of those parts that are hooks, and metrics other than the protocols.
        half: Whether the network runs in 16 bits.
        fixed_scale: Whether the user gave the size or the tiles, so that they are not chosen for each image.
    """

    data: RunData
    protocols: list[str]
    breakdown_conf: float
    mirror: bool
    own_parts: list[str]
    hooks: list[dict]
    metrics: list[dict]
    half: bool = False
    fixed_scale: bool = False


def _hooks_of_tests(cfg: dict) -> list[dict]:
    hooks = [*(cfg.get("default_hooks") or {}).values(), *(cfg.get("custom_hooks") or ())]
    drawing = [hook for hook in nodes_of(hooks, "DetVisualizationHook") if hook.get("draw")]
    ours = ("IterTimerHook", "LoggerHook", "RunCheckpointHook", "DistSamplerSeedHook", "DetVisualizationHook")
    others = [hook for hook in hooks if hook and type_of(hook) not in (*ours, "ProgressHook", "UpdateEMAHook")]
    if not others:
        return drawing
    from aerodet.weights.registered import acts_in_tests  # which imports PyTorch

    return drawing + [hook for hook in others if acts_in_tests(hook["type"])]


def _own_data_parts(cfg: dict, info: ModelSpec) -> list[str]:
    dataset = lookup(cfg, "test_dataloader.dataset")
    if not dataset:
        raise AerodetError("the config has no test_dataloader")
    if type_of(dataset) != "AerialDataset":
        return [type_of(dataset)]
    parts = [f"dataset.{key}" for key in dataset if key not in (*_PLAIN_DATASET_KEYS, *vars(Source()))]
    parts += [type_of(step) for step in steps_for_testing(cfg) if type_of(step) not in PLAIN_STEPS]
    if type_of(cfg["test_cfg"]) not in ("", "TestLoop", "TiledTestLoop"):
        parts.append(type_of(cfg["test_cfg"]))
    return parts if info.size else [*parts, "a pipeline without FitImage"]


def _has_own_tta(cfg: dict, info: ModelSpec) -> bool:
    """Whether the config's test-time augmentation is more than a mirrored pass, merged by the model's own NMS."""
    if "tta_model" not in cfg or not cfg.get("tta_pipeline"):
        return False
    steps = [node for node in walk(cfg["tta_pipeline"]) if "type" in node]
    flips = [(flip.get("prob"), flip.get("direction", "horizontal")) for flip in nodes_of(steps, "RandomFlip")]
    merging = (
        type_of(cfg["tta_model"]),
        *(lookup(cfg, f"tta_model.tta_cfg.{key}") for key in ("nms", "max_per_img")),
    )
    return (
        not _PLAIN_TTA_STEPS.issuperset(map(type_of, steps))
        or [fit.get("size") for fit in nodes_of(steps, "FitImage")] != [info.size]
        or flips != [(0, "horizontal"), (1, "horizontal")]
        or merging != ("DetTTAModel", dict(type="nms", iou_threshold=info.iou), info.max_per_img)
    )


def _sets_scale(named: Draft | None, options: dict[str, Any]) -> bool:
    """Whether an option, or a setting in the config that the user named, gives the size or the tiles."""
    values = named.merged if named else {}
    settings = values if "applied_settings" in values else {}  # in a stock config, these names are mere variables
    if any(source.get(name) is not None for source in (options, settings) for name in ("image_size", "tile")):
        return True
    return any(key.startswith("test_dataloader.") and key.endswith(".size") for key in options)


def describe_test(
    cfg: dict,
    info: ModelSpec,
    named: Draft | None,
    options: dict[str, Any],
    split: str | None,
    tta: bool,
    half: bool,
) -> ScoringSpec:
    """Return the description of a test, from a model's complete config.

    Args:
        named: The config that the user named, if any. Hooks and metrics write files and reach servers, so a
            checkpoint alone cannot have them run.
        options: Those that the user gave for this test.
        split: The split to score instead of the config's.
    """
    own_parts = _own_data_parts(cfg, info)
    data = testing_data(cfg, info.history, split)
    evaluator = cfg.get("test_evaluator") or []
    evaluator = evaluator.get("metrics", [evaluator]) if isinstance(evaluator, dict) else evaluator
    metrics = [metric for metric in evaluator if type_of(metric) != "ProtocolMetric"]
    if metrics and not named:
        data.notes.append(f"To run {', '.join(map(type_of, metrics))} too, name the config before the model")
        metrics = []
    hooks = _hooks_of_tests(cfg) if named else []
    own_parts += map(type_of, hooks + metrics)
    if tta and not info.tile and _has_own_tta(cfg, info):
        own_parts.append("tta_model")

    protocols, truth = info.protocols, data.joined("test_dataloader")
    if not protocols and not metrics:
        protocols = list(fitting_protocols("coco", truth)) if truth and truth.labelled else ["coco"]
    conf = next((metric.get("conf", 0.25) for metric in nodes_of(evaluator, "ProtocolMetric")), 0.25)
    return ScoringSpec(data, protocols, conf, tta, own_parts, hooks, metrics, half, _sets_scale(named, options))
