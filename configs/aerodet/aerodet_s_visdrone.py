_base_ = [
    "../_base_/models/aerodet_s.py",
    "../_base_/datasets/visdrone.py",
    "../_base_/schedules/linear_200e.py",
    "../_base_/runtime.py",
]

train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    persistent_workers=False,
    sampler=dict(repeats=8),
    dataset=dict(pipeline=[dict(type="ObjectCrop", size=640), *_base_.train_dataloader.dataset.pipeline[1:]]),
)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="MuonAdamW", lr=0.005, weight_decay=0.03), amp="native")
train_cfg = dict(schedule=dict(nominal_batch=16, warmup_epochs=0, close_mosaic_max_share=0.1))
custom_hooks = [dict(type="UpdateEMAHook", window=0.03)]
