# aerodet_s's neck, head and recipe on the first three stages of an ImageNet ResNet-18. It needs timm.
_base_ = "aerodet_s_visdrone.py"

__widths = [128, 256, 512]  # twice ResNet-18's, as the neck and the head halve them

model = dict(
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(_delete_=True, type="TimmBackbone", name="resnet18.a1_in1k", pretrained=True),
    neck=dict(in_channels=__widths, out_channels=__widths),
    bbox_head=dict(head_module=dict(in_channels=__widths)),
)
optim_wrapper = dict(optimizer=dict(lr=0.004))
