_base_ = "yolov8_s_p2.py"

model = dict(
    backbone=dict(blocks=[dict(type="C2fGAM", stages=(1, 2)), dict(type="DSC2f", stages=(3, 4))]),
    bbox_head=dict(head_module=dict(type="DyHeadModule", channels=256, num_blocks=2)),
)
weights = (
    "https://download.openmmlab.com/mmyolo/v0/yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco/"
    "yolov8_s_syncbn_fast_8xb16-500e_coco_20230117_180101-5aa5f0f1.pth"
)
