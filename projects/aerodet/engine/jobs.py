"""Training and testing from a config's name and a few options, for the commands and for Python."""

import copy
from pathlib import Path
from typing import Any

from mmdet.evaluation import DumpDetResults
from mmengine.config import Config
from mmengine.dist import broadcast_object_list
from mmengine.runner import Runner
from mmyolo.registry import RUNNERS

from aerodet.compat.distributed import start_process_group
from aerodet.config import SETTINGS, apply_settings, read_config
from aerodet.datasets.layout import reading_once
from aerodet.datasets.source import unseen_split
from aerodet.engine.inherit import inherit_settings, require_same_recipe, saved_settings
from aerodet.engine.own_data import fit_to_data
from aerodet.engine.ranks import on_main_rank
from aerodet.engine.run_folder import default_folder, latest_checkpoint
from aerodet.errors import AerodetError
from aerodet.files import output_folder
from aerodet.weights.checkpoint import class_names, read_checkpoint


def _read(config: str | Path, options: dict[str, Any]) -> Config:
    cfg = read_config(config, options)
    if "applied_settings" not in cfg and (unusable := [name for name in SETTINGS if name in options]):
        raise AerodetError(f"{cfg.filename}: is not built on aerodet's configs, so it cannot take {unusable[0]}")
    return cfg


def _build(cfg: Config) -> Runner:
    try:
        return RUNNERS.build(cfg) if "runner_type" in cfg else Runner.from_cfg(cfg)
    except (KeyError, TypeError, ValueError) as error:
        raise AerodetError(f"{cfg.filename}: cannot build this config: {error}") from error


def _work_dir(cfg: Config, chosen: str | Path | None, default: Path) -> str:
    chosen = chosen or cfg.get("work_dir")
    return str(output_folder(Path(chosen) if chosen else None, default, cfg.get("data_root"), "--work-dir"))


@reading_once()
def train(
    config: str | Path,
    work_dir: str | Path | None = None,
    resume: bool | str | Path = False,
    launcher: str = "none",
    **options: Any,
) -> Runner:
    """`options` are settings, such as `epochs=50`, or any other config keys with dots."""
    cfg = _read(config, options)
    cfg.launcher = launcher
    start_process_group(launcher, cfg.get("env_cfg", {}).get("dist_cfg", {}))
    if resume is False and cfg.get("resume"):
        resume = cfg.get("load_from") or True
    source = None if isinstance(resume, bool) else str(resume)
    folder = [""]
    with on_main_rank() as main:  # other ranks' looks at a folder's lock would make it seem taken
        if main:
            default = Path(source).parent if source else default_folder(Path(cfg.filename).stem, bool(resume))
            folder = [_work_dir(cfg, work_dir, default)]
    broadcast_object_list(folder)
    cfg.work_dir = folder[0]
    if resume is True and not (source := latest_checkpoint(Path(cfg.work_dir))):
        print(f"{cfg.work_dir} has no checkpoint yet, so training starts from the beginning")
    if source:
        cfg.resume, cfg.load_from = True, source
        meta = read_checkpoint(source)["meta"]
        inherit_settings(cfg, saved_settings(meta, SETTINGS), options)
    fit_to_data(cfg)
    apply_settings(cfg)
    if source:
        require_same_recipe(cfg, meta, options, source)
    runner = _build(cfg)
    runner.train()
    return runner


def _add_flip_augmentation(cfg: Config) -> None:
    if "tta_model" not in cfg or "tile" in cfg.test_cfg:
        raise AerodetError(
            f"{cfg.filename}: --tta needs `tta_model` and `tta_pipeline` in the config, and no tiles"
        )
    cfg.model = dict(cfg.tta_model, module=cfg.model)
    cfg.test_dataloader.dataset.pipeline = copy.deepcopy(cfg.tta_pipeline)


def _fit_to_checkpoint(cfg: Config, checkpoint: dict, split: str | None, options: dict[str, Any]) -> None:
    """The classes and image size default to the checkpoint's, and so does the data if the config's is absent."""
    dataset, meta = cfg.test_dataloader.dataset, checkpoint["meta"]
    trained_on = saved_settings(meta, ("data_root", "data_format", "protocols"))
    settings = saved_settings(meta, ("image_size", "tile"))
    if "format_version" in meta:
        settings["classes"] = class_names(checkpoint)
    given = cfg.get("data_root") and Path(str(cfg.data_root)).expanduser().resolve()
    absent = not given and not Path(dataset.get("data_root") or ".").exists()
    same = "data_root" in trained_on and (absent or given == Path(trained_on["data_root"]).resolve())
    inherit_settings(cfg, settings | (trained_on if same else {}), options)
    layout = fit_to_data(cfg, for_test=True)
    if layout and not dataset.get("resplit"):
        dataset.update(unseen_split(layout, meta.get("dataset_meta", {}).get("dealt_from"), split))
    if split and not dataset.get("after_lot"):
        dataset.split = split


@reading_once()
def build_tester(
    config: str | Path,
    checkpoint: str | Path,
    work_dir: str | Path | None = None,
    launcher: str = "none",
    split: str | None = None,
    tta: bool = False,
    dump: str | None = None,
    submission: str | None = None,
    **options: Any,
) -> Runner:
    cfg = _read(config, options)
    _fit_to_checkpoint(cfg, read_checkpoint(checkpoint), split, options)
    if submission:
        cfg.test_evaluator.submission = submission
    # A checkpoint's weights are already the averaged ones, and a test never changes them.
    cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks") or () if hook.get("type") != "UpdateEMAHook"]
    cfg.fold_norms = True
    cfg.launcher, cfg.load_from, cfg.resume = launcher, str(checkpoint), False
    cfg.work_dir = _work_dir(cfg, work_dir, Path("work_dirs", "test", Path(cfg.filename).stem))
    apply_settings(cfg)
    if tta:
        _add_flip_augmentation(cfg)
    runner = _build(cfg)
    dataset = runner.test_dataloader.dataset
    if not dataset.metainfo.get("labelled", True) and not dump and not submission:
        raise AerodetError(f"{dataset.origin}: has no labels to score; --submission saves the detections")
    if dump:
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=dump))
    return runner


def test(*args: Any, **kwargs: Any) -> dict[str, float]:
    """Takes what `build_tester` takes."""
    return build_tester(*args, **kwargs).test()
