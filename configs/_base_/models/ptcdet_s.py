_base_ = "yolov8_s_p2.py"

model = dict(
    backbone=dict(
        blocks=[dict(type="WPFA", stages=(1, 2, 3, 4))],
        plugins=[dict(cfg=dict(type="MFEA"), stages=(True, True, True, True))],
    ),
    bbox_head=dict(
        loss_bbox=dict(
            _delete_=True, type="INFLCIoULoss", ratio=1.2, d=0.2, u=0.8, form="printed", loss_weight=7.5
        )
    ),
)
