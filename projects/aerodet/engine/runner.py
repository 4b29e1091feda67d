"""MMEngine's runner with aerodet's settings, checkpoints and CPU support."""

import copy
import itertools
import logging
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import broadcast, master_only
from mmengine.logging import MMLogger
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from mmyolo.registry import RUNNERS
from torch import nn

import aerodet
from aerodet.accel.folding import fold_norms
from aerodet.allocator import reuse_freed_memory
from aerodet.compat.distributed import start_process_group, wrap_on_cpu
from aerodet.config import apply_settings
from aerodet.engine.loop import NAN_ADVICE
from aerodet.engine.progress import say
from aerodet.engine.ranks import on_main_rank
from aerodet.engine.run_folder import claim, latest_checkpoint
from aerodet.errors import AerodetError
from aerodet.files import write_text
from aerodet.ops.deform_conv import use_backend
from aerodet.weights.checkpoint import (
    FORMAT_VERSION,
    class_names,
    plain,
    read_checkpoint,
    require_fit,
    write_checkpoint,
)
from aerodet.weights.pretrained import load_pretrained

_NUMBERS = itertools.count()


@RUNNERS.register_module()
class AerodetRunner(Runner):
    _training = False
    _resume: bool
    _load_from: str | None

    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> "AerodetRunner":
        cfg = apply_settings(copy.deepcopy(cfg) if isinstance(cfg, Config) else Config(cfg))
        object.__setattr__(cfg, "_format_python_code", False)  # yapf would take a second each time it is logged
        return super().from_cfg(cfg)

    @property
    def network(self) -> nn.Module:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict) -> None:
        reuse_freed_memory()
        use_backend(self.cfg.get("deform_backend"))
        start_process_group(self.launcher, env_cfg.get("dist_cfg", {}))
        super().setup_env(env_cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **{"name": self._unique_name(), **kwargs})
        if "progress" in self.cfg.get("default_hooks", {}):
            logger.handlers[0].setLevel(logging.ERROR)
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        if isinstance(visualizer, dict):
            visualizer = dict(visualizer, name=self._unique_name())
        return super().build_visualizer(visualizer)

    def _unique_name(self) -> str:
        """MMEngine reuses a logger or visualizer by name, and would write a second run into the first's folder."""
        return f"{self.experiment_name}_{next(_NUMBERS)}"

    def dump_config(self) -> None:
        """Not before `train` has claimed the folder, and never for a test, which would replace the run's."""

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        model.train()  # MMYOLO freezes stages here, and DDP must see them frozen
        if self.distributed and not torch.cuda.is_available():
            return wrap_on_cpu(model, self.cfg.get("find_unused_parameters", False))
        return super().wrap_model(model_wrapper_cfg, model)

    def train(self) -> nn.Module:
        with claim(Path(self.work_dir), self._resume, self._load_from):
            super().dump_config()
            self._training = True
            try:
                return super().train()
            finally:
                self._training = False
                self.call_hook("close_bars")

    def _maybe_compile(self, target: str) -> None:
        """Only the network. Assignment and suppression have sizes that depend on the data."""
        options, network = self.cfg.get("compile"), self.network
        if options and hasattr(getattr(network, "bbox_head", None), "logits"):
            options = options if isinstance(options, dict) else {}
            for owner, method in ((network, "extract_feat"), (network.bbox_head, "logits")):
                setattr(owner, method, torch.compile(getattr(owner, method), **options))
        elif options:
            super()._maybe_compile(target)

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        *args: Any,
        save_optimizer: bool = True,
        meta: dict | None = None,
        **kwargs: Any,
    ) -> None:
        """Without the optimizer the file holds the averaged weights alone. Broken weights are never saved."""
        state = self.network.state_dict()
        if (
            not torch.stack([tensor.sum() for tensor in state.values() if tensor.is_floating_point()])
            .isfinite()
            .all()
        ):
            raise AerodetError(f"the weights hold NaN, so training stops without saving them. {NAN_ADVICE}")
        loop = {**self.train_loop.state_dict(), "iter": (meta or {}).get("iter", self.iter)}
        checkpoint: dict[str, Any] = {"state_dict": state}
        checkpoint["meta"] = {
            **(meta or {}),
            **loop,
            "format_version": FORMAT_VERSION,
            "aerodet_version": aerodet.__version__,
            "config_name": Path(self.cfg.filename or "").stem,
            "config_data": self.cfg.to_dict(),
            "dataset_meta": self.train_dataloader.dataset.metainfo,
            "seed": self.seed,
        }
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        if save_optimizer:
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
        else:
            checkpoint.pop("ema_state_dict", None)
        write_checkpoint(Path(out_dir, filename), checkpoint)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        checkpoint = read_checkpoint(filename)
        network = getattr(self.network, "module", self.network)  # inside test-time augmentation
        require_fit(network, checkpoint, filename)
        loader = self.train_dataloader if self._training else self.test_dataloader
        trained, wanted = class_names(checkpoint), tuple(loader.dataset.metainfo["classes"])
        if trained not in (None, wanted) and (self._resume or not self._training):
            raise AerodetError(f"{filename}: was trained on the classes {trained}, but the config has {wanted}")
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        network.load_state_dict(checkpoint["state_dict"], strict=False)
        if not self._training and self.cfg.get("fold_norms"):
            fold_norms(network)
        self._has_loaded = True
        return checkpoint

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        checkpoint = self.load_checkpoint(filename)
        meta = checkpoint["meta"]
        if "optimizer" not in checkpoint or "format_version" not in meta:
            raise AerodetError(f"{filename}: holds no aerodet training state; resume from the run's last.pth")
        groups = [dict(group) for group in self.optim_wrapper.optimizer.param_groups]
        self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
        if plain(self.cfg.optim_wrapper.optimizer) != meta["config_data"]["optim_wrapper"]["optimizer"]:
            self.optim_wrapper.optimizer.param_groups = groups  # the config's new rates, with the saved state
        self.train_loop.load_state_dict(meta)
        self.set_randomness(**{**self._randomness_cfg, "seed": meta["seed"]})
        self.train_loop.sampler.seed = meta["seed"]
        if self.rank == 0:
            say(f"Resuming {filename} after {self.train_loop.epochs_done:.4g} epochs")

    def load_or_resume(self) -> None:
        if self._resume and self._load_from is None:  # `last_checkpoint` goes stale when a run is moved
            self._load_from = latest_checkpoint(Path(self.work_dir))
            self._resume = self._load_from is not None
        super().load_or_resume()
        if self._training:
            self._record_splits()
        if self._training and not self._has_loaded and self.cfg.get("weights"):
            self._start_from(self.cfg.weights)

    @master_only
    def _record_splits(self) -> None:
        """List the images of each split that was made by seed."""
        for loader in (self.train_dataloader, *([self.val_dataloader] if self.val_loop else [])):
            if getattr(dataset := loader.dataset, "dealt", None):
                names = "".join(f"{info['record'].name}\n" for info in dataset.data_list)
                write_text(Path(self.work_dir, "splits", f"{dataset.source.split}.txt"), names)

    def _start_from(self, source: str) -> None:
        with on_main_rank() as main:
            if main:
                classes = self.train_dataloader.dataset.metainfo["classes"]
                report = load_pretrained(self.network, source, classes).describe(source)
                self.logger.info(report)
                say(report)
        for tensor in self.network.state_dict().values():
            dense = tensor.contiguous()
            broadcast(dense)
            tensor.copy_(dense)
