# Thermal frames are only 640 px wide, so the stem has a stride of 2.
_base_ = [
    "../_base_/models/aerodet_residual_n.py",
    "../_base_/datasets/hituav.py",
    "../_base_/schedules/muon_windows.py",
    "../_base_/runtime.py",
]

__strides = [4, 8, 16]

model = dict(
    backbone=dict(stem_stride=2),
    bbox_head=dict(
        head_module=dict(num_classes=5, featmap_strides=__strides), prior_generator=dict(strides=__strides)
    ),
)
train_dataloader = dict(
    batch_size=16,
    num_workers=min(max(__import__("os").cpu_count() - 2, 0), 8),  # two cores are left to the network
    persistent_workers=False,
    sampler=dict(repeats=8),
    dataset=dict(
        pipeline=[
            dict(type="ObjectCrop", size=640, crop=96, final_crop=192, balance=0.3, zoom=1.6, turn_prob=0.2),
            dict(type="YOLOv5HSVRandomAug", saturation_delta=0.0, value_delta=0.35),
            _base_.train_dataloader.dataset.pipeline[-1],
        ]
    ),
)
train_cfg = dict(schedule=dict(close_mosaic_epochs=3, close_mosaic_max_share=0.03))
tta_model = dict(tta_cfg=dict(nms=dict(iou_threshold=0.5)))
