_base_ = "../baselines/yolov8_s_visdrone.py"

title = "Where DSConv goes in a bottleneck (CPDD-YOLOv8's Table 1)"
protocols = ("ultralytics-8.3",)
train_cfg = dict(val_interval=1, schedule=dict(shape="linear"))
weights = _base_.coco_weights.s

rows = dict(
    dsc2f1={"label": "DSC2f1: first", "model.backbone.blocks": [dict(type="DSC2f", stages=(3, 4))]},
    dsc2f2={"label": "DSC2f2: second", "model.backbone.blocks": [dict(type="DSC2f2", stages=(3, 4))]},
    dsc2f3={"label": "DSC2f3: both", "model.backbone.blocks": [dict(type="DSC2f3", stages=(3, 4))]},
)
report = dict(ticks={})  # the labels say where the snake is
