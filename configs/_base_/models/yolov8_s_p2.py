_base_ = "yolov8_s.py"

model = dict(
    backbone=dict(out_indices=(1, 2, 3, 4)),
    neck=dict(type="ESFD", in_channels=[128, 256, 512, 1024], out_channels=[128, 256, 512, 1024]),
    bbox_head=dict(
        head_module=dict(in_channels=[128, 256, 512, 1024], featmap_strides=[4, 8, 16, 32]),
        prior_generator=dict(strides=[4, 8, 16, 32]),
    ),
)
