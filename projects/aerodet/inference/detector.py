"""The Python interface to a trained model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from mmcv.cnn import fuse_conv_bn
from mmdet.structures import DetDataSample
from mmengine.model import revert_sync_batchnorm

from aerodet.allocator import reuse_freed_memory
from aerodet.config import load_config, walk
from aerodet.engine.checkpoint import class_names, read_checkpoint, require_fit
from aerodet.errors import AerodetError
from aerodet.images import network_input, read_image
from aerodet.inference.rebuild import build_model, build_stored_model


@dataclass
class Result:
    """One image's detections, best first. Boxes are (N, 4) as x1, y1, x2, y2 in its own pixels."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    names: list[str]  # of each detection's class


class Detector:
    """`Detector("best.pth")(path_or_bgr_array)` gives a `Result`.

    Args:
        config: Needed only for a checkpoint that does not carry one, or whose model has parts of your own.
        size: The long side that images are scaled to; by default the one that the model was trained for.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        config: str | Path | None = None,
        conf: float = 0.25,
        size: int | None = None,
        device: str | None = None,
    ) -> None:
        if not 0 <= conf <= 1:
            raise AerodetError(f"conf must be from 0 to 1, not {conf}")
        saved = read_checkpoint(checkpoint)
        stored, names = saved["meta"].get("config_data"), class_names(saved)
        if config is not None:
            cfg = load_config(config, classes=names).to_dict()
            model = build_model(cfg["model"])
        elif isinstance(stored, dict) and "model" in stored:
            cfg, model = stored, build_stored_model(stored["model"], Path(checkpoint))
        else:
            raise AerodetError(f"{checkpoint}: was not saved by aerodet; name its config with --config")
        require_fit(model, saved, checkpoint)
        model.load_state_dict(saved["state_dict"], strict=False)
        self.classes = names or tuple(f"class{index}" for index in range(model.bbox_head.num_classes))
        sizes = [
            node["size"] for node in walk((stored or cfg).get("test_dataloader")) if node.get("type") == "FitImage"
        ]
        self.size = size or (sizes[0] if sizes else 640)
        model.bbox_head.test_cfg.update(score_thr=conf, multi_label=False)
        reuse_freed_memory()
        self.model = fuse_conv_bn(revert_sync_batchnorm(model).eval())
        self.model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))

    @torch.inference_mode()
    def __call__(self, source: str | Path | np.ndarray) -> Result:
        image = source if isinstance(source, np.ndarray) else read_image(source)
        fitted, scale = network_input(image, self.size)
        sample = DetDataSample(
            metainfo=dict(ori_shape=image.shape[:2], img_shape=fitted.shape[:2], scale_factor=scale)
        )
        batch = dict(inputs=[torch.from_numpy(fitted).permute(2, 0, 1)], data_samples=[sample])
        found = self.model.test_step(batch)[0].pred_instances.cpu().numpy()
        return Result(found.bboxes, found.scores, found.labels, [self.classes[label] for label in found.labels])
