# The Safety Helmet Wearing Dataset, split 8:1:1 as in CPDD-YOLOv8.
_base_ = "visdrone.py"

__data = dict(data_root="data/VOC2028", format="voc", resplit=(8, 1, 1), metainfo=dict(classes=("hat", "person")))

train_dataloader = dict(dataset=dict(__data))
val_dataloader = dict(dataset=dict(__data))
test_dataloader = dict(dataset=dict(__data, split="test"))
val_evaluator = test_evaluator = dict(protocols=("ultralytics-8.3", "coco"))
