"""Augmented 640² mosaics from full-size JPEGs, on one core."""

import harness


def _dataset(contender, space):
    if contender.startswith("ultralytics"):
        from ultralytics.cfg import get_cfg
        from ultralytics.data import build_yolo_dataset
        from ultralytics.data.utils import check_det_dataset

        import peer_ultralytics

        peer_ultralytics.prepare()
        data = check_det_dataset(space.data("loading", "yolo") / "data.yaml")
        options = get_cfg(overrides=dict(cache="ram" if "RAM" in contender else False))
        return build_yolo_dataset(options, data["train"], space.args.batch, data)
    import aerodet

    # isort: split
    from mmengine.config import Config
    from mmengine.registry import init_default_scope
    from mmyolo.registry import DATASETS

    from aerodet.allocator import reuse_freed_memory

    if contender == "mmyolo":
        cfg = Config.fromfile(str(space.stock_config("loading")))
    else:
        reuse_freed_memory()
        cfg = aerodet.load_config("yolov8_s_visdrone", data_root=space.data("loading"))
    init_default_scope("mmyolo")
    return DATASETS.build(cfg.train_dataloader.dataset)


def contend(contender, space, args):
    import cv2
    import torch

    dataset = _dataset(contender, space)
    cv2.setNumThreads(0)
    torch.set_num_threads(1)

    def epoch():
        for index in range(len(dataset)):
            dataset[index]

    if "RAM" not in contender:  # that cache was filled beforehand
        harness.measure("A mosaic, in the first epoch", epoch, 1, warm_up=0, items=len(dataset))
    harness.measure("A mosaic, in later epochs", epoch, 1, warm_up=0, items=len(dataset))
