_base_ = [
    "../_base_/models/aerodet_residual_n.py",
    "../_base_/datasets/visdrone.py",
    "../_base_/schedules/muon_windows.py",
    "../_base_/runtime.py",
]

image_size = 1280
train_dataloader = dict(
    batch_size=16,
    num_workers=min(max(__import__("os").cpu_count() - 2, 0), 8),  # two cores are left to the network
    persistent_workers=False,
    sampler=dict(repeats=8),
    dataset=dict(
        pipeline=[
            dict(type="ObjectCrop", size=1280, crop=192, final_crop=384, balance=0.6, zoom=1.8, turn_prob=0.15),
            dict(type="YOLOv5HSVRandomAug", saturation_delta=0.5, value_delta=0.35),
            _base_.train_dataloader.dataset.pipeline[-1],
        ]
    ),
)
train_cfg = dict(schedule=dict(close_mosaic_epochs=3, close_mosaic_max_share=0.05))
tta_model = dict(tta_cfg=dict(nms=dict(iou_threshold=0.5)))
