# TinyPerson as PTCDet uses it: two classes, and all images split 8:2.
_base_ = "visdrone.py"

__data = dict(
    data_root="data/tiny_set",
    format="coco",
    ann_file=("annotations/tiny_set_train.json", "annotations/tiny_set_test.json"),
    data_prefix=dict(img=("train", "test")),
    resplit=(8, 2),
    metainfo=dict(classes=("sea_person", "earth_person")),
)

train_dataloader = dict(dataset=dict(__data))
val_dataloader = dict(dataset=dict(__data))
test_dataloader = dict(dataset=dict(__data))
val_evaluator = test_evaluator = dict(protocols=("ultralytics-8.3", "tinyperson"))
