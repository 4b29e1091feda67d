# WiderPerson as CPDD-YOLOv8 uses it: one class, and the labelled images split 8:1:1.
_base_ = "visdrone.py"

__data = dict(
    data_root="data/WiderPerson", format="widerperson", resplit=(8, 1, 1), metainfo=dict(classes=("pedestrian",))
)

train_dataloader = dict(dataset=dict(__data))
val_dataloader = dict(dataset=dict(__data))
test_dataloader = dict(dataset=dict(__data, split="test"))
val_evaluator = test_evaluator = dict(protocols=("ultralytics-8.3", "coco"))
