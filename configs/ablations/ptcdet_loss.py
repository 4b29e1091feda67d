_base_ = "../baselines/yolov8_s_visdrone.py"

title = "INFL-CIoU's ratio, on YOLOv8 (PTCDet's Table 2)"
protocols = ("ultralytics-8.3",)
train_cfg = dict(val_interval=1)

__infl = dict(_delete_=True, type="INFLCIoULoss")
rows = {
    "ciou": dict(label="CIoU", paper=dict(AP50=0.3872, AP=0.2301, F1=0.4322)),
    "ratio_1.1": {"label": "INFL-CIoU, ratio 1.1", "model.bbox_head.loss_bbox": dict(__infl, ratio=1.1)},
    "ratio_1.2": {"label": "INFL-CIoU, ratio 1.2", "model.bbox_head.loss_bbox": dict(__infl, ratio=1.2)},
    "ratio_1.3": {"label": "INFL-CIoU, ratio 1.3", "model.bbox_head.loss_bbox": dict(__infl, ratio=1.3)},
}
report = dict(headings=dict(INFLCIoULoss="INFL-CIoU"))
