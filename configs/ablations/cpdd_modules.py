_base_ = "../baselines/yolov8_s_visdrone.py"

title = "CPDD-YOLOv8's modules, alone and together (its Tables 2 and 3)"
note = (
    "The paper's text gives only the gains of all four over YOLOv8s, in points: 5.9 AP50, 4.1 AP,"
    " 13.1 for small objects detected and 9.6 for those correct."
)
protocols = ("ultralytics-8.3",)
train_cfg = dict(val_interval=1, schedule=dict(shape="linear"))
weights = _base_.coco_weights.s

__gam, __snake = dict(type="C2fGAM", stages=(1, 2)), dict(type="DSC2f", stages=(3, 4))
__p2 = dict(model_from="yolov8_s_p2_visdrone")
rows = dict(
    yolov8=dict(label="YOLOv8"),
    c2fgam={"label": "C2fGAM", "model.backbone.blocks": [__gam]},
    p2=dict(__p2, label="P2"),
    dsc2f={"label": "DSC2f", "model.backbone.blocks": [__snake]},
    dyhead={"label": "DyHead", "model.bbox_head.head_module.type": "DyHeadModule"},
    c2fgam_p2={**__p2, "label": "C2fGAM + P2", "model.backbone.blocks": [__gam]},
    c2fgam_p2_dsc2f={**__p2, "label": "C2fGAM + P2 + DSC2f", "model.backbone.blocks": [__gam, __snake]},
    cpdd=dict(label="All four (CPDD-YOLOv8)", model_from="cpdd_s_visdrone"),
)
report = dict(headings=dict(ESFD="P2", DyHeadModule="DyHead"))
