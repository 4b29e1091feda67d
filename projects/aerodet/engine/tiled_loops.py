"""Validation and testing by tiles, through the same code as `aerodet detect`."""

from typing import Any

import torch
from mmengine.runner import TestLoop, ValLoop
from mmengine.structures import InstanceData
from mmyolo.registry import LOOPS

from aerodet.datasets.record_images import read_record_image
from aerodet.inference.predictor import OVERLAP, Predictor
from aerodet.spec.model import ModelSpec


class _Tiled:
    mode: str
    runner: Any
    evaluator: Any

    def __init__(self, *args: Any, tile: int, overlap: float = OVERLAP, **kwargs: Any) -> None:
        from aerodet.inference.torch_runtime import TorchRuntime  # which imports this package

        super().__init__(*args, **kwargs)
        info = ModelSpec.of_config(self.runner.cfg.to_dict(), [])
        self.predictor = Predictor(
            TorchRuntime(self.runner.network, info), info.for_scoring, info.size, tile, overlap
        )

    def run_iter(self, idx: int, data_batch: dict) -> None:
        self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=idx, data_batch=data_batch)
        samples = data_batch["data_samples"]
        for sample, found in zip(
            samples, self.predictor([read_record_image(sample.record) for sample in samples])
        ):
            columns = dict(zip(("bboxes", "scores", "labels"), map(torch.from_numpy, found)))
            sample.pred_instances = InstanceData(**columns)
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        self.runner.call_hook(f"after_{self.mode}_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)


@LOOPS.register_module()
class TiledValLoop(_Tiled, ValLoop):
    mode = "val"


@LOOPS.register_module()
class TiledTestLoop(_Tiled, TestLoop):
    mode = "test"
