"""Validation and testing by tiles, through the same code as `aerodet detect`."""

from typing import Any

import torch
from mmengine.model import is_model_wrapper
from mmengine.runner import TestLoop, ValLoop
from mmengine.structures import InstanceData
from mmyolo.registry import LOOPS

from aerodet.datasets.record_images import read_record_image
from aerodet.errors import AerodetError
from aerodet.inference.predictor import Predictor
from aerodet.inference.torch_runtime import TorchRuntime
from aerodet.spec.model import ModelSpec, own_test_steps


class _Tiled:
    mode: str
    runner: Any
    evaluator: Any
    fp16: bool

    def __init__(self, *args: Any, tile: int, overlap: float = ModelSpec.overlap, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        info = ModelSpec.of_config(self.runner.cfg.to_dict(), [])
        if not info.size:
            raise AerodetError("tiles need a test pipeline with FitImage, which says the size of the whole frame")
        if steps := own_test_steps(self.runner.cfg.to_dict()):
            raise AerodetError(
                f"tiles are cut from the image as it is read, so they cannot run the step {steps[0]}"
            )
        model = self.runner.model
        runtime = TorchRuntime(model.module if is_model_wrapper(model) else model, info, half=self.fp16)
        self.predictor = Predictor(runtime, info.for_scoring, info.size, tile, overlap, scale_tiles=False)

    def run_iter(self, idx: int, data_batch: dict) -> None:
        self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=idx, data_batch=data_batch)
        samples = data_batch["data_samples"]
        images = [read_record_image(sample.record) for sample in samples]
        for sample, found in zip(samples, self.predictor(images)):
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
