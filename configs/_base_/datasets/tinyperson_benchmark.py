# TinyPerson as its benchmark has it: one class, and its own train and test splits.
_base_ = "visdrone.py"

__data = dict(
    data_root="data/tiny_set",
    format="coco",
    whole=True,
    rename=dict(sea_person="person", earth_person="person"),
    metainfo=dict(classes=("person",)),
)

train_dataloader = dict(
    dataset=dict(__data, ann_file="annotations/tiny_set_train.json", data_prefix=dict(img="train"))
)
val_dataloader = dict(
    dataset=dict(__data, split="test", ann_file="annotations/tiny_set_test.json", data_prefix=dict(img="test"))
)
test_dataloader = dict(
    dataset=dict(__data, split="test", ann_file="annotations/tiny_set_test.json", data_prefix=dict(img="test"))
)
val_evaluator = test_evaluator = dict(protocols=("tinyperson", "ultralytics-8.3"))
