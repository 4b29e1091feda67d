# Plain residual blocks, a top-down neck and a light head: few, wide layers, which a CPU runs best.
# The stem has a stride of 4, so the strides 8 to 32 at 1,280 px make the grid that 4 to 16 make at 640.
_base_ = "aerodet_s_visdrone.py"

__widths, __strides = [256, 384, 512], [8, 16, 32]

model = dict(
    backbone=dict(
        widths=[128, *__widths],
        depths=[6, 9, 6],
        widen_factor=0.25,
        stem_stride=4,
        blocks=[dict(type="ResidualBlocks", stages=(1, 2, 3))],
    ),
    neck=dict(_delete_=True, type="TopDownFPN", in_channels=__widths, widen_factor=0.25),
    bbox_head=dict(
        head_module=dict(in_channels=__widths, widen_factor=0.25, featmap_strides=__strides),
        prior_generator=dict(strides=__strides),
    ),
)

image_size = 1280
__steps = [
    dict(type="ObjectCrop", size=1280, crop=192, final_crop=384, balance=0.6, zoom=1.8, turn_prob=0.15),
    dict(type="YOLOv5HSVRandomAug", saturation_delta=0.5, value_delta=0.35),
    _base_.train_dataloader.dataset.pipeline[-1],
]
train_dataloader = dict(dataset=dict(pipeline=__steps))
train_cfg = dict(schedule=dict(close_mosaic_epochs=3, close_mosaic_max_share=0.05))
