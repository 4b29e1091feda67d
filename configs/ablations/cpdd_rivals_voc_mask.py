_base_ = ["../cpdd/cpdd_s_voc_mask.py", "../_base_/studies/rivals.py"]

title = "CPDD-YOLOv8 beside other detectors on VOC_MASK (its Table 6)"
protocols = ("ultralytics-8.3",)
train_cfg = dict(val_interval=1)
weights = None  # every row starts from scratch, since COCO weights load into YOLOv8 alone
rows = dict(cpdd=dict(label="CPDD-YOLOv8"))
report = dict(baseline="yolov8", ticks={})
