# aerodet_s's neck, head and recipe on the first three stages of an ImageNet ResNet-18. It needs timm.
_base_ = "aerodet_s_visdrone.py"

model = dict(
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(_delete_=True, type="TimmBackbone", name="resnet18.a1_in1k", pretrained=True),
)
