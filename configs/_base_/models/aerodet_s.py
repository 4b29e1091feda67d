# YOLOv8's blocks on the levels P2 to P4, wider where they are shallow, with a light head.
_base_ = "yolov8_s.py"

__widths, __strides = [160, 320, 512], [4, 8, 16]

model = dict(
    backbone=dict(widths=[64, *__widths], depths=[3, 6, 6], out_indices=(1, 2, 3)),
    neck=dict(in_channels=__widths, out_channels=__widths),
    bbox_head=dict(
        head_module=dict(type="SharedHeadModule", in_channels=__widths, featmap_strides=__strides),
        prior_generator=dict(strides=__strides),
        loss_cls=dict(loss_weight=2.0),
        start_small=True,
    ),
    train_cfg=dict(assigner=dict(type="TinyObjectAssigner", nwd_scale=0)),
    test_cfg=dict(nms=dict(iou_threshold=0.5)),
)
