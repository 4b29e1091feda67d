# The first guess that aerodet's own recipe was searched from.
_base_ = "../../aerodet/aerodet_n_visdrone.py"

protocols = ("ultralytics",)
__widths = [128, 256, 512]
__pack = _base_.train_dataloader.dataset.pipeline[-1]

model = dict(
    backbone=dict(widths=[64, *__widths]),
    neck=dict(in_channels=__widths, out_channels=__widths),
    bbox_head=dict(head_module=dict(in_channels=__widths), loss_cls=dict(loss_weight=0.5)),
    train_cfg=dict(assigner=dict(nwd_scale=6.0)),
    test_cfg=dict(nms=dict(iou_threshold=0.7)),
)
train_dataloader = dict(
    dataset=dict(pipeline=[dict(type="ObjectCrop", size=640), dict(type="YOLOv5HSVRandomAug"), __pack])
)
optim_wrapper = dict(optimizer=dict(lr=0.005, weight_decay=0.03))
