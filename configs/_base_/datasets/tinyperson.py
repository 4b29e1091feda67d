# TinyPerson as PTCDet uses it: two classes, and all 1,610 images, the dense ones too, split 8:2.
_base_ = "visdrone.py"

__data = dict(
    data_root="data/tiny_set",
    format="coco",
    ann_file=("annotations/tiny_set_train_with_dense.json", "annotations/tiny_set_test_with_dense.json"),
    data_prefix=dict(img=("train", "test")),
    resplit=(8, 2),
    metainfo=dict(classes=("sea_person", "earth_person")),
)

train_dataloader = dict(dataset=dict(__data))
val_dataloader = dict(dataset=dict(__data))
test_dataloader = dict(dataset=dict(__data))
val_evaluator = test_evaluator = dict(protocols=("ultralytics-8.3", "tinyperson"))
