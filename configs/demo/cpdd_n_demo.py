_base_ = "ptcdet_n_demo.py"

# Of that config, only the data and the schedule stay.
model = dict(
    backbone=dict(blocks=[dict(type="C2fGAM", stages=(1, 2)), dict(type="DSC2f", stages=(3, 4))], plugins=None),
    bbox_head=dict(
        head_module=dict(type="DyHeadModule"),
        loss_bbox=dict(
            _delete_=True, type="IoULoss", bbox_format="xyxy", reduction="sum", loss_weight=7.5, return_iou=False
        ),
    ),
)
