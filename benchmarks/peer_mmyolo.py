"""Stock MMYOLO as a peer, and the papers' networks as plain formulas on its parts.

aerodet is imported only so that MMYOLO runs on mmcv-lite. None of its speed-ups are at work.
"""

import sys
from pathlib import Path

import aerodet

# isort: split
from mmengine.config import Config

import harness
from aerodet.compat.config_paths import config_folder
from aerodet.spec.config import find_config, load_config
from aerodet.trees import walk
from deform_conv import torchvisions

P2 = dict(in_channels=[128, 256, 512, 1024], strides=[4, 8, 16, 32])


def write_config(path, coco, batch, device, epochs):
    """MMYOLO's own YOLOv8s config with a P2 level. Its Albumentations step, which no longer runs, is left out."""
    cfg = Config.fromfile(str(find_config("mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py")))
    model, classes = cfg.model, load_config("yolov8_s_visdrone").train_dataloader.dataset.metainfo.classes
    model.backbone.out_indices = (1, 2, 3, 4)
    model.neck.update(in_channels=P2["in_channels"], out_channels=P2["in_channels"])
    model.bbox_head.head_module.update(in_channels=P2["in_channels"], featmap_strides=P2["strides"])
    model.bbox_head.prior_generator.strides = P2["strides"]
    for node in walk(model):
        if "num_classes" in node:
            node["num_classes"] = len(classes)
    for loader, split in (("train", "train"), ("val", "val"), ("test", "val")):
        labels = next(Path(coco).rglob(f"*{split}*.json"))
        images = next(each for each in Path(coco).rglob(f"*{split}*") if each.is_dir())
        dataset = cfg[f"{loader}_dataloader"].dataset
        dataset.update(
            data_root="", ann_file=str(labels), data_prefix=dict(img=str(images)), metainfo=dict(classes=classes)
        )
        dataset.pipeline = [step for step in dataset.pipeline if step["type"] != "mmdet.Albu"]
        if loader != "train":
            cfg[f"{loader}_evaluator"].ann_file = str(labels)
    cfg.train_dataloader.update(batch_size=batch, num_workers=harness.WORKERS)
    cfg.optim_wrapper.optimizer.batch_size_per_gpu = batch
    cfg.optim_wrapper.type = "OptimWrapper" if device == "cpu" else "AmpOptimWrapper"
    cfg.train_cfg.update(max_epochs=epochs, val_interval=1, dynamic_intervals=None)
    cfg.default_hooks.param_scheduler.max_epochs = epochs
    cfg.custom_hooks = [hook for hook in cfg.custom_hooks if hook["type"] == "EMAHook"]  # mosaic stays on
    cfg.dump(path)


def command(tool, *arguments):
    script = config_folder("mmyolo").parent / "tools" / f"{tool}.py"
    return [
        sys.executable,
        "-c",
        f"import aerodet, runpy; runpy.run_path({str(script)!r}, None, '__main__')",
        *arguments,
    ]


def plain_model(config):
    """The deformable convolution is torchvision's: the tests' formula for it would not fit in memory."""
    sys.path.append(str(harness.ROOT / "tests"))
    import plain
    from aerodet import models
    from aerodet.models.layers import ds_conv, dyhead_block
    from aerodet.weights.rebuild import build_model

    ds_conv.deform_conv2d = plain.deform_conv = torchvisions
    models.RFAConv.forward, models.MFEA.forward, models.GAM.forward = plain.rfa_conv, plain.mfea, plain.gam
    dyhead_block.AlignedDyHeadBlock.forward = plain.dyhead_block
    assigner = dict(
        _delete_=True, type="BatchTaskAlignedAssigner", num_classes=10, topk=10, alpha=0.5, use_ciou=True
    )
    stock = {
        "model.type": "YOLODetector",
        "model.bbox_head.type": "YOLOv8Head",
        "model.train_cfg.assigner": assigner,
    }
    return build_model(aerodet.load_config(config, **stock).model)
