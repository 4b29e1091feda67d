# AI-TOD's own train and val splits, whose sizes PTCDet gives.
_base_ = "visdrone.py"

__data = dict(
    data_root="data/AI-TOD",
    format="coco",
    metainfo=dict(
        classes=("airplane", "bridge", "storage-tank", "ship", "swimming-pool", "vehicle", "person", "wind-mill")
    ),
)

train_dataloader = dict(dataset=dict(__data))
val_dataloader = dict(dataset=dict(__data))
test_dataloader = dict(dataset=dict(__data))
val_evaluator = test_evaluator = dict(protocols=("aitod", "ultralytics-8.3"))
tta_model = dict(tta_cfg=dict(max_per_img=1500))
