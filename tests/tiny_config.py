# The baseline's SGD recipe on the smallest network that the parts allow.
_base_ = [
    "aerodet::_base_/models/aerodet_s.py",
    "aerodet::_base_/datasets/visdrone.py",
    "aerodet::_base_/schedules/cosine_200e.py",
    "aerodet::_base_/runtime.py",
]

__widths = [16, 32, 32]
model = dict(
    backbone=dict(widths=[16, *__widths], depths=[1, 1, 1]),
    neck=dict(in_channels=__widths, out_channels=__widths),
    bbox_head=dict(head_module=dict(in_channels=__widths)),
)
image_size = 96
optim_wrapper = dict(amp=False)  # so that a short run ends alike on CPUs with bfloat16 and without
train_cfg = dict(max_epochs=2, val_interval=1000)
train_dataloader = dict(batch_size=2, num_workers=0)
val_dataloader = test_dataloader = dict(num_workers=0)
