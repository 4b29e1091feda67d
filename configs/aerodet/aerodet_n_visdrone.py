_base_ = "aerodet_s_visdrone.py"

__widths = [192, 384, 512]  # multiples of 16 once scaled, which CPUs compute best

model = dict(
    backbone=dict(widths=[64, *__widths], widen_factor=0.25),
    neck=dict(in_channels=__widths, out_channels=__widths, widen_factor=0.25),
    bbox_head=dict(head_module=dict(in_channels=__widths, widen_factor=0.25)),
)
