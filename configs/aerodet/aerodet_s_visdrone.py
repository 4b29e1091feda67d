_base_ = [
    "../_base_/models/aerodet_s.py",
    "../_base_/datasets/visdrone.py",
    "../_base_/schedules/linear_200e.py",
    "../_base_/runtime.py",
]

train_dataloader = dict(
    batch_size=16,
    num_workers=min(max(__import__("os").cpu_count() - 2, 0), 8),  # two cores are left to the network
    persistent_workers=False,
    sampler=dict(repeats=8),
    dataset=dict(
        pipeline=[
            dict(type="ObjectCrop", size=640, balance=0.7, zoom=1.3),
            dict(type="YOLOv5HSVRandomAug", saturation_delta=0.4, value_delta=0.3),
            _base_.train_dataloader.dataset.pipeline[-1],
        ]
    ),
)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="MuonAdamW", lr=0.01, weight_decay=0.04), amp="native")
train_cfg = dict(schedule=dict(nominal_batch=16, warmup_epochs=0, close_mosaic_max_share=0.1))
custom_hooks = [dict(type="UpdateEMAHook", window=0.03)]
tta_model = dict(tta_cfg=dict(nms=dict(iou_threshold=0.5)))
