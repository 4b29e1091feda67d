_base_ = "cpdd_s_visdrone.py"

model = dict(
    backbone=dict(widen_factor=0.25),
    neck=dict(widen_factor=0.25),
    bbox_head=dict(head_module=dict(widen_factor=0.25)),
)
weights = _base_.coco_weights.n
