# HIT-UAV's thermal frames, with its upright boxes in VOC's layout and its own three splits.
_base_ = "visdrone.py"

__data = dict(
    data_root="data/HIT-UAV",
    format="voc",
    metainfo=dict(classes=("Person", "Car", "Bicycle", "OtherVehicle", "DontCare")),
)

train_dataloader = dict(dataset=dict(__data))
val_dataloader = dict(dataset=dict(__data))
test_dataloader = dict(dataset=dict(__data, split="test"))
val_evaluator = test_evaluator = dict(protocols=("ultralytics", "coco"))
