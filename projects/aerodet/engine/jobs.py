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
from aerodet.config import apply_settings, datasets_of, read_config
from aerodet.engine.checkpoint import class_names, read_checkpoint
from aerodet.engine.run_folder import default_folder, latest_checkpoint
from aerodet.errors import AerodetError

_LENGTHS = ("epochs", "minutes")


def _build(cfg: Config) -> Runner:
    apply_settings(cfg)
    folder = Path(cfg.work_dir).resolve()
    for dataset in datasets_of(cfg):
        if (root := dataset.get("data_root")) and Path(root).resolve() == folder:
            raise AerodetError(f"{cfg.work_dir}: is the data folder; choose another --work-dir")
    try:
        return RUNNERS.build(cfg) if "runner_type" in cfg else Runner.from_cfg(cfg)
    except (KeyError, TypeError, ValueError) as error:
        raise AerodetError(f"{cfg.filename}: cannot build this config: {error}") from error


def _inherit(cfg: Config, settings: dict[str, Any]) -> None:
    """Take the settings that were not given again."""
    given_length = any(cfg.get(name) is not None for name in _LENGTHS)
    for name, value in settings.items():
        if cfg.get(name) is None and not (given_length and name in _LENGTHS):
            cfg[name] = value


def _saved_settings(checkpoint: dict) -> dict[str, Any]:
    return checkpoint["meta"].get("config_data", {}).get("applied_settings", {})


def train(
    config: str | Path,
    work_dir: str | Path | None = None,
    resume: bool | str | Path = False,
    launcher: str = "none",
    **options: Any,
) -> Runner:
    """`options` are settings, such as `epochs=50`, or any other config keys with dots."""
    cfg = read_config(config, options)
    cfg.launcher = launcher
    start_process_group(launcher, cfg.get("env_cfg", {}).get("dist_cfg", {}))
    if resume is False and cfg.get("resume"):
        resume = cfg.get("load_from") or True
    source = None if isinstance(resume, bool) else str(resume)
    chosen = work_dir or cfg.get("work_dir") or (source and Path(source).parent)
    folder = [str(chosen or default_folder(Path(cfg.filename).stem, bool(resume)))]
    broadcast_object_list(folder)
    cfg.work_dir = folder[0]
    if resume is True:
        source = latest_checkpoint(Path(cfg.work_dir))
    if source:
        cfg.resume, cfg.load_from = True, source
        _inherit(cfg, _saved_settings(read_checkpoint(source)))
    elif resume:
        print(f"{cfg.work_dir} has no checkpoint yet, so training starts from the beginning")
    runner = _build(cfg)
    runner.train()
    return runner


def _add_flip_augmentation(cfg: Config) -> None:
    if "tta_model" not in cfg:
        raise AerodetError(f"{cfg.filename}: --tta needs `tta_model` and `tta_pipeline` in the config")
    cfg.model = dict(cfg.tta_model, module=cfg.model)
    cfg.test_dataloader.dataset.pipeline = copy.deepcopy(cfg.tta_pipeline)


def test(
    config: str | Path,
    checkpoint: str | Path,
    work_dir: str | Path | None = None,
    launcher: str = "none",
    tta: bool = False,
    dump: str | None = None,
    **options: Any,
) -> dict[str, float]:
    """The classes and image size default to those that the checkpoint was trained with."""
    cfg = read_config(config, options)
    saved = read_checkpoint(checkpoint)
    settings = {
        name: value for name, value in _saved_settings(saved).items() if name in ("image_size", "data_root")
    }
    if "format_version" in saved["meta"]:
        settings["classes"] = class_names(saved)
    _inherit(cfg, settings)
    cfg.launcher, cfg.load_from, cfg.resume = launcher, str(checkpoint), False
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs", "test", Path(cfg.filename).stem))
    if tta:
        _add_flip_augmentation(apply_settings(cfg))
    runner = _build(cfg)
    if dump:
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=dump))
    return runner.test()
