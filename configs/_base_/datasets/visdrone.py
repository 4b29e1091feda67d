# Names that start with two underscores stay local to this file.
__classes = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
__dataset = dict(
    type="AerialDataset", data_root="data/VisDrone", format="visdrone", metainfo=dict(classes=__classes)
)
__load = [dict(type="LoadImage"), dict(type="mmdet.LoadAnnotations"), dict(type="FitImage", size=640)]
__pack = dict(
    type="mmdet.PackDetInputs",
    meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "flip", "flip_direction", "record"),
)

train_dataloader = dict(
    batch_size=8,
    num_workers=4,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type="TicketSampler", shuffle=True),
    collate_fn=dict(type="yolov5_collate"),
    dataset=dict(
        __dataset,
        split="train",
        pipeline=[
            dict(type="MosaicAffine", size=640),
            dict(type="YOLOv5HSVRandomAug"),
            dict(type="mmdet.PackDetInputs", meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "mosaic")),
        ],
    ),
)
# One image a batch: no image is padded to another's shape, so scores do not depend on the number of ranks.
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    pin_memory=True,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(__dataset, split="val", test_mode=True, pipeline=[*__load, __pack]),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="ProtocolMetric", protocols=("visdrone", "ultralytics-8.3"))
test_evaluator = val_evaluator

tta_model = dict(type="mmdet.DetTTAModel", tta_cfg=dict(nms=dict(type="nms", iou_threshold=0.7), max_per_img=500))
tta_pipeline = [
    dict(type="LoadImage"),
    dict(
        type="TestTimeAug",
        transforms=[[dict(type="mmdet.RandomFlip", prob=p) for p in (0.0, 1.0)], [__load[-1]], [__pack]],
    ),
]
