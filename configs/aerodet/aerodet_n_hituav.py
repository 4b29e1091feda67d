# HIT-UAV's thermal frames, in VOC's layout. They are only 640 px wide, so the stem has a stride of 2.
_base_ = "aerodet_n_1280_visdrone.py"

__strides = [4, 8, 16]

model = dict(
    backbone=dict(stem_stride=2, depths=[6, 6, 6], pooling=False),
    bbox_head=dict(
        head_module=dict(num_classes=5, featmap_strides=__strides), prior_generator=dict(strides=__strides)
    ),
)

image_size = None  # the steps' own 640
__data = dict(
    data_root="data/HIT-UAV",
    format="voc",
    metainfo=dict(classes=("Person", "Car", "Bicycle", "OtherVehicle", "DontCare")),
)
__steps = [
    dict(
        type="ObjectCrop",
        size=640,
        crop=128,
        final_crop=224,
        background=0.35,
        balance=0.3,
        zoom=1.6,
        turn_prob=0.2,
    ),
    dict(type="YOLOv5HSVRandomAug", saturation_delta=0.0, value_delta=0.35),
    _base_.train_dataloader.dataset.pipeline[-1],
]
train_dataloader = dict(batch_size=24, dataset=dict(__data, pipeline=__steps))
val_dataloader = dict(dataset=dict(__data))
test_dataloader = dict(dataset=dict(__data, split="test"))
val_evaluator = test_evaluator = dict(protocols=("ultralytics", "coco"))
optim_wrapper = dict(optimizer=dict(lr=0.006))
train_cfg = dict(val_interval=3, schedule=dict(nominal_batch=24, close_mosaic_max_share=0.15))
