_base_ = "../_base_/studies/aerodet_start.py"

title = "One change at a time to the network and its input, in the same time"
minutes = 2.5
optim_wrapper = dict(optimizer=dict(lr=0.015))
model = dict(bbox_head=dict(loss_cls=dict(loss_weight=2.0)), train_cfg=dict(assigner=dict(nwd_scale=0)))

__steps, __nms = "train_dataloader.dataset.pipeline", {"model.test_cfg.nms.iou_threshold": 0.7}
rows = dict(
    start={},
    mild={f"{__steps}.0": dict(crop=128, zoom=1.2), f"{__steps}.1": dict(saturation_delta=0.3, value_delta=0.2)},
    mosaic={
        f"{__steps}.0.type": "MosaicAffine",
        "train_dataloader.batch_size": 1,
        "train_cfg.schedule.nominal_batch": 1,
    },
    wider=dict(__nms, model_from="aerodet_n_visdrone"),
    yolov8_head={"model.bbox_head.head_module.type": "YOLOv8HeadModule"},
    p5={
        "model_from": "yolov8_n_p2_visdrone",
        "model.bbox_head": dict(
            start_small=True, loss_cls=dict(loss_weight=2.0), head_module=dict(type="SharedHeadModule")
        ),
        "model.train_cfg.assigner": dict(type="TinyObjectAssigner", nwd_scale=0),
    },
    mfea={"model.backbone.plugins": [dict(cfg=dict(type="MFEA"))]},
    wpfa={"model.backbone.blocks": [dict(type="WPFA", stages=(1, 2, 3))]},
    gam={"model.backbone.blocks": [dict(type="C2fGAM", stages=(1, 2))]},
    dsconv={"model.backbone.blocks": [dict(type="DSC2f", stages=(3,))]},
    dyhead={"model.bbox_head.head_module": dict(type="DyHeadModule", channels=128, num_blocks=1)},
    imagenet={**__nms, "model_from": "aerodet_r18_visdrone", "optim_wrapper.optimizer.lr": 0.004},
)
report = dict(ticks={})  # each row makes one change, which its name says
