_base_ = "../baselines/yolov8_s_visdrone.py"

title = "PTCDet's modules, added one by one (its Table 1)"
protocols = ("ultralytics-8.3",)
train_cfg = dict(val_interval=1)

__mfea = {"model.backbone.plugins": [dict(cfg=dict(type="MFEA"), stages=(True, True, True, True))]}
__wpfa = {**__mfea, "model.backbone.blocks": [dict(type="WPFA", stages=(1, 2, 3, 4))]}
rows = dict(
    yolov8=dict(label="YOLOv8", paper=dict(AP50=0.3872, AP=0.2301, F1=0.4322)),
    mfea=dict(__mfea, label="+ MFEA", paper=dict(AP50=0.3993, AP=0.2362, F1=0.4411)),
    wpfa=dict(__wpfa, label="+ WPFA", paper=dict(AP50=0.4063, AP=0.2421, F1=0.4450)),
    esfd=dict(
        __wpfa, label="+ ESFD", model_from="yolov8_s_p2_visdrone", paper=dict(AP50=0.4391, AP=0.2662, F1=0.4582)
    ),
    ptcdet=dict(
        label="+ INFL-CIoU (PTCDet)",
        model_from="ptcdet_s_visdrone",
        paper=dict(AP50=0.4493, AP=0.2722, F1=0.4652, parameters=12.12e6),
    ),
)
report = dict(headings=dict(INFLCIoULoss="INFL-CIoU"))
