"""MMEngine's runner with aerodet's checkpoints, its choice of images, and support for CPUs."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.dist import all_gather_object, broadcast, master_only
from mmengine.hooks import CheckpointHook
from mmengine.logging import MMLogger
from mmengine.model import is_model_wrapper, revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmengine.runner import BaseLoop, EpochBasedTrainLoop, IterBasedTrainLoop, Runner
from mmyolo.registry import RUNNERS
from torch import nn

from aerodet.accel.compiling import compile_network
from aerodet.accel.devices import pick_device
from aerodet.allocator import reuse_freed_memory
from aerodet.compat.distributed import start_process_group, wrap_on_cpu
from aerodet.datasets.dataset import aerial_datasets_in
from aerodet.datasets.sampler import SampleIndex
from aerodet.engine.checkpoint_hook import OpeningValidationHook
from aerodet.engine.checks import TrainingChecksHook, has_finite_weights
from aerodet.engine.new_classes import start_new_classes
from aerodet.engine.norm_statistics import NormStatisticsHook
from aerodet.engine.progress import ProgressHook, best_threshold, say
from aerodet.engine.ranks import decided_once, on_main_rank
from aerodet.engine.run_folder import claim, save_description
from aerodet.engine.schedule_hook import ScheduleHook
from aerodet.engine.training_state import position_of, restore_training_state, training_state
from aerodet.errors import AerodetError
from aerodet.inference.streams import batched
from aerodet.ops.deform_conv import use_backend
from aerodet.spec.config import Draft, as_mmengine_config, complete
from aerodet.spec.run_data import RunData
from aerodet.spec.sections import aerial_datasets, is_stock
from aerodet.spec.training import TrainingSpec, describe_training
from aerodet.trees import nodes_of, type_of
from aerodet.weights.checkpoint import class_names, read_checkpoint, require_fit, write_checkpoint
from aerodet.weights.meta import Meta
from aerodet.weights.pretrained import Transfer, load_pretrained

_NUMBERS = itertools.count()
_BUILD_ERRORS = (KeyError, TypeError, ValueError, AssertionError, AttributeError, ImportError, RuntimeError)


@contextmanager
def starting(name: str | Path) -> Iterator[None]:
    """Report whatever fails in building the parts of the config `name` as bad input."""
    try:
        yield
    except _BUILD_ERRORS as error:
        raise AerodetError(f"{name}: cannot build this config: {type(error).__name__}: {error}") from error


@RUNNERS.register_module()
class AerodetRunner(Runner):
    """Runs any config. `aerodet.engine.jobs` sets its `spec`; given only a config, it makes one itself."""

    spec: TrainingSpec | None = None
    _training = False
    _load_from: str | None
    _train_loop: Any

    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> "AerodetRunner":
        values = Config(cfg).to_dict() if isinstance(cfg, dict) else cfg.to_dict()
        name = Path(getattr(cfg, "filename", None) or "config").stem
        return super().from_cfg(as_mmengine_config(complete(Draft(name, values), fit="train").cfg, name))

    @property
    def network(self) -> nn.Module:
        """The model without its distributed wrapper."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    def use_data(self, data: RunData) -> None:
        """Have the data sets take the images of `data`, rather than read their folders themselves."""
        for loader, splits in data.splits.items():
            for dataset, split in zip(aerial_datasets({loader: getattr(self, f"_{loader}")}, loader), splits):
                dataset["chosen"] = lambda split=split: split

    def setup_env(self, env_cfg: dict) -> None:
        use_backend(self.cfg.get("deform_backend"))
        start_process_group(self.launcher, env_cfg.get("dist_cfg", {}), pick_device(self.cfg.get("device")))
        super().setup_env(env_cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **{"name": self._unique_name(), **kwargs})
        if (self.cfg.get("default_hooks") or {}).get("progress"):
            logger.handlers[0].setLevel(logging.ERROR)
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        if visualizer is None or isinstance(visualizer, dict):
            visualizer = dict(visualizer or dict(type="Visualizer"), name=self._unique_name())
        return super().build_visualizer(visualizer)

    def _unique_name(self) -> str:
        """MMEngine reuses a logger or visualizer by name, and would write a second run into the first's folder."""
        return f"{self.experiment_name}_{next(_NUMBERS)}"

    def dump_config(self) -> None:
        """Do nothing: `train` saves the config, once the folder is known to be this run's."""

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        device = pick_device(self.cfg.get("device"))
        model.to(device).train()  # MMYOLO freezes stages here, and DDP must see them frozen
        if not self.distributed:
            return revert_sync_batchnorm(model)
        if device.type == "cuda":
            return super().wrap_model(model_wrapper_cfg, model)
        return wrap_on_cpu(revert_sync_batchnorm(model), model_wrapper_cfg, self.cfg.get("find_unused_parameters"))

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        """A `param_scheduler` is always stepped. A hook under the name `checks` or `norms` replaces aerodet's."""
        hooks = dict(hooks or {})
        if self.cfg.get("param_scheduler") and not hooks.get("param_scheduler"):
            hooks["param_scheduler"] = dict(type="ParamSchedulerHook")
        for hook in nodes_of(hooks, "CheckpointHook"):  # which must be told that a higher AP is better
            hook.setdefault("greater_keys", [*CheckpointHook._default_greater_keys, "AP", "AR"])
        ours = dict(checks=TrainingChecksHook(), norms=NormStatisticsHook(plain_means=not is_stock(self.cfg)))
        stock = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")
        super().register_default_hooks(
            {name: hook for name, hook in (ours | hooks).items() if hook or name in stock}
        )

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict):
            loop = dict(loop)
            if type_of(loop) == "FittedTrainLoop" and not is_stock(self.cfg):
                loop.setdefault("schedule", {})
            if (schedule := loop.pop("schedule", None)) is not None:  # which any loop can follow
                self.register_hook(ScheduleHook(**schedule))
            if type_of(loop) == "IterBasedTrainLoop" and "max_iters" in loop:
                loop.pop("max_epochs", None)  # of the config that this one inherits from
        loop = super().build_train_loop(loop)
        if self.world_size > 1:
            for dataset in aerial_datasets_in(loop.dataloader.dataset):
                for cache in dataset.caches.values():
                    cache.share(all_gather_object)
        return loop

    def train(self) -> nn.Module:
        reuse_freed_memory()
        with ExitStack() as stack:
            spec = self.spec
            if spec is None:
                draft = Draft(Path(self.cfg.filename).stem, self.cfg.to_dict())
                spec = self.spec = decided_once(lambda: describe_training(draft, {}, self.work_dir, fit=False))
                stack.enter_context(claim(spec, Path(self.work_dir)))
                self._resume, self._load_from = spec.cfg["resume"], spec.cfg.get("load_from")
                self.use_data(spec.data)
            for hook in self.hooks:
                if isinstance(hook, ProgressHook):
                    stack.callback(hook.close_bars)  # so that an error's message comes last
            with starting(spec.name):
                self._train_loop = self.build_train_loop(self._train_loop)
                self.optim_wrapper: Any = self.build_optim_wrapper(self.optim_wrapper)
                self._val_loop: Any = self._val_loop and self.build_val_loop(self._val_loop)
            with on_main_rank() as main:
                if main:
                    save_description(spec, Path(self.work_dir))
                    splits = [split for each in spec.data.splits.values() for split in each]
                    say(*spec.notes, *(line for split in splits for line in split.summary()))
            if isinstance(self._train_loop, EpochBasedTrainLoop | IterBasedTrainLoop):
                self.register_hook(OpeningValidationHook())
            self._training = True
            return super().train()

    def _init_model_weights(self) -> None:
        if not self._resume:  # which would download the weights that a backbone started from
            super()._init_model_weights()

    def _maybe_compile(self, target: str) -> None:
        options = self.cfg.get("compile")
        if options and not compile_network(self.network, options if isinstance(options, dict) else {}):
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
        """Without the optimizer the file holds the averaged weights alone."""
        if not has_finite_weights(self.network):  # `TrainingChecksHook` then stops all ranks together
            self.logger.warning(f"{filename} is not saved, since the weights hold NaN")
            return
        given: dict[str, Any] = meta or {}
        data = self.spec.data if self.spec else RunData()
        ours = replace(
            position_of(self, given.get("iter") or self.iter),
            config_name=Path(self.cfg.filename).stem,
            config_data=self.cfg.to_dict(),
            config_as_read=self.spec.as_read if self.spec else None,
            history=data.history,
            frame_sides=data.frame_sides,
            object_sides=data.object_sides,
            seed=self.seed,
            terms=self.spec.terms if self.spec else None,
            conf=best_threshold(self),
        )
        dataset_meta = getattr(self.train_dataloader.dataset, "metainfo", {})
        checkpoint = dict(state_dict=self.network.state_dict(), meta=given | ours.as_dict(dataset_meta))
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        if save_optimizer:
            checkpoint |= training_state(self)
        else:
            checkpoint.pop("ema_state_dict", None)
        write_checkpoint(Path(out_dir, filename), checkpoint)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        checkpoint = read_checkpoint(filename)
        network = getattr(self.network, "module", self.network)  # inside test-time augmentation
        require_fit(network, checkpoint, filename)
        trained, loop = class_names(checkpoint), self._test_loop
        tested = (
            getattr(loop.dataloader.dataset, "metainfo", {}).get("classes") if isinstance(loop, BaseLoop) else None
        )
        if trained and tested and trained != tuple(tested):
            raise AerodetError(f"{filename}: was trained on the classes {trained}, but the config has {tested}")
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        network.load_state_dict(checkpoint["state_dict"], strict=False)
        self._has_loaded = True
        return checkpoint

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        checkpoint = self.load_checkpoint(filename)
        if "optimizer" not in checkpoint:
            raise AerodetError(f"{filename}: holds no training state; resume from the run's last.pth")
        restore_training_state(self, checkpoint, Meta.of(checkpoint, filename))
        if self.rank == 0:
            epochs = self.iter / len(self.train_dataloader)
            say(f"Resuming {filename} with its own recipe, after {epochs:.4g} epochs")

    def load_or_resume(self) -> None:
        source = self._load_from or self.cfg.get("weights")
        if self._training and source and not self._resume and not self._has_loaded:
            self._start_from(source)
        else:
            super().load_or_resume()

    def _start_from(self, source: str) -> None:
        with on_main_rank() as main:
            if main:
                classes = self.train_dataloader.dataset.metainfo["classes"]
                transfer = load_pretrained(self.network, source, classes)
                report = "\n".join([transfer.describe(source), *self._start_new_classes(transfer, classes)])
                self.logger.info(report)
                say(report)
        for tensor in self.network.state_dict().values():
            dense = tensor.contiguous()
            broadcast(dense)
            tensor.copy_(dense)
        # The moving average starts from them too.
        self.call_hook("after_load_checkpoint", checkpoint=dict(state_dict=self.network.state_dict(), meta={}))

    def _start_new_classes(self, transfer: Transfer, classes: Sequence[str]) -> list[str]:
        new = [place for place, name in enumerate(classes) if name not in transfer.old_classes]
        if not new or not transfer.old_outputs:
            return []
        # A loader of its own, so that the run's samples and workers are as they would be without this.
        loader = self.train_dataloader
        order = np.random.default_rng(0).permutation(np.arange(1000) % len(loader.dataset)).tolist()
        samples = (loader.dataset[SampleIndex.of(image, (0, 0, n), True)] for n, image in enumerate(order))
        origins = start_new_classes(
            self.network, map(loader.collate_fn, batched(samples, 8)), transfer.old_outputs, new
        )
        return [
            f"  {classes[label]} starts from {', '.join(transfer.old_classes[old] for old in members)}"
            for label, members in origins.items()
        ]


def build_runner(cfg: dict, name: str, data: RunData) -> AerodetRunner:
    """Return the runner of a complete config called `name`, which is to use the images of `data`."""
    with DefaultScope.overwrite_default_scope("mmyolo"):
        kind = RUNNERS.get(cfg.get("runner_type", "AerodetRunner"))
    if not (isinstance(kind, type) and issubclass(kind, AerodetRunner)):
        raise AerodetError(
            f"{name}: runner_type must be AerodetRunner or a subclass of it, not {cfg['runner_type']}"
        )
    runner = kind.from_cfg(as_mmengine_config(cfg, name))
    runner.use_data(data)
    return runner
