_base_ = "ptcdet_s_visdrone.py"

__scale = dict(deepen_factor=0.67, widen_factor=0.75)
__channels = [128, 256, 512, 768]

model = dict(
    backbone=dict(last_stage_out_channels=768, **__scale),
    neck=dict(in_channels=__channels, out_channels=__channels, **__scale),
    bbox_head=dict(head_module=dict(in_channels=__channels, widen_factor=0.75)),
)
