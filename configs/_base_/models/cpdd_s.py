_base_ = "yolov8_s_p2.py"

model = dict(
    backbone=dict(blocks=[dict(type="C2fGAM", stages=(1, 2)), dict(type="DSC2f", stages=(3, 4))]),
    bbox_head=dict(head_module=dict(type="DyHeadModule", channels=256, num_blocks=2)),
)
weights = _base_.coco_weights.s
