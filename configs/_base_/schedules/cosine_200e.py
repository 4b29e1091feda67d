# PTCDet's recipe. What the paper leaves out is YOLOv8's default.
optim_wrapper = dict(
    constructor="SummingOptimizerConstructor",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.937, weight_decay=0.0005, nesterov=True),
    clip_grad=dict(max_norm=10.0),
    amp="auto",
)
train_cfg = dict(
    type="FittedTrainLoop",
    max_epochs=200,
    val_interval=10,
    schedule=dict(shape="cosine", final_lr_factor=0.01, warmup_epochs=3, nominal_batch=64, close_mosaic_epochs=10),
)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
custom_hooks = [dict(type="UpdateEMAHook", momentum=0.0001)]
auto_scale_lr = dict(enable=False, base_batch_size=64)
