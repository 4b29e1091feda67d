__scale = dict(deepen_factor=0.33, widen_factor=0.5)

model = dict(
    type="AerodetDetector",
    data_preprocessor=dict(type="YOLOv5DetDataPreprocessor", mean=[0.0] * 3, std=[255.0] * 3, bgr_to_rgb=True),
    backbone=dict(type="ModularCSPDarknet", last_stage_out_channels=1024, out_indices=(2, 3, 4), **__scale),
    neck=dict(type="YOLOv8PAFPN", in_channels=[256, 512, 1024], out_channels=[256, 512, 1024], **__scale),
    bbox_head=dict(
        type="SparseYOLOv8Head",
        head_module=dict(
            type="YOLOv8HeadModule",
            num_classes=10,
            in_channels=[256, 512, 1024],
            widen_factor=0.5,
            featmap_strides=[8, 16, 32],
        ),
        prior_generator=dict(type="mmdet.MlvlPointGenerator", offset=0.5, strides=[8, 16, 32]),
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True, reduction="none", loss_weight=0.5),
        loss_bbox=dict(
            type="IoULoss", iou_mode="ciou", bbox_format="xyxy", reduction="sum", loss_weight=7.5, return_iou=False
        ),
        loss_dfl=dict(type="mmdet.DistributionFocalLoss", reduction="mean", loss_weight=1.5 / 4),
    ),
    train_cfg=dict(assigner=dict(type="SparseTaskAlignedAssigner", topk=10, alpha=0.5, beta=6.0)),
    test_cfg=dict(
        multi_label=True, score_thr=0.001, nms_pre=30000, nms=dict(type="nms", iou_threshold=0.7), max_per_img=500
    ),
)
weights = None  # a checkpoint file or URL to start from
__home = "https://download.openmmlab.com/mmyolo/v0/yolov8/yolov8_{0}_syncbn_fast_8xb16-500e_coco"
__file = __home + "/yolov8_{0}_syncbn_fast_8xb16-500e_coco_{1}.pth"
coco_weights = dict(  # MMYOLO's, by scale
    n=__file.format("n", "20230114_131804-88c11cdb"),
    s=__file.format("s", "20230117_180101-5aa5f0f1"),
    m=__file.format("m", "20230115_192200-c22e560a"),
)
