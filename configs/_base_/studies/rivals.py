# Other detectors as MMYOLO and MMDetection define them, as rows of a study.
# They keep the study's data, augmentation and schedule. Only what their losses need is changed.
__mean_loss = {"train_cfg.schedule.mean_loss": True, "train_cfg.schedule.warmup_bias_lr": 0.0}
__rgb = dict(type="YOLOv5DetDataPreprocessor", mean=[0.0] * 3, std=[255.0] * 3, bgr_to_rgb=True)
# MMYOLO scales these two class losses by classes / 80; the value is for ten classes.
__anchored = {"model.bbox_head.loss_cls.loss_weight": 0.5 * 10 / 80, "model.use_syncbn": False}

rows = dict(
    yolov5=dict(
        __anchored, label="YOLOv5", model_from="mmyolo::yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py"
    ),
    yolov6=dict(
        __mean_loss,
        label="YOLOv6",
        model_from="mmyolo::yolov6/yolov6_s_syncbn_fast_8xb32-300e_coco.py",
        model=dict(use_syncbn=False),
    ),
    yolov7=dict(
        __anchored, label="YOLOv7-tiny", model_from="mmyolo::yolov7/yolov7_tiny_syncbn_fast_8x16b-300e_coco.py"
    ),
    yolox=dict(
        __mean_loss,
        label="YOLOX",
        model_from="mmyolo::yolox/yolox_s_fast_8xb8-300e_coco.py",
        model=dict(data_preprocessor=dict(__rgb, _delete_=True)),
    ),
    faster_rcnn={
        **__mean_loss,
        "label": "Faster R-CNN R50",
        "model_from": "mmdet::_base_/models/faster-rcnn_r50_fpn.py",
        # Without ImageNet weights, nothing may be frozen.
        "model.backbone": dict(init_cfg=None, frozen_stages=-1, norm_eval=False),
        "model.roi_head.bbox_roi_extractor.roi_layer.use_torchvision": True,  # or False, with compiled MMCV
        "model.test_cfg.rcnn.score_thr": 0.001,
        "train_dataloader.collate_fn.type": "pseudo_collate",
        "train_cfg.schedule.nominal_batch": 16,
        "optim_wrapper.optimizer": dict(lr=0.02, momentum=0.9, weight_decay=0.0001, nesterov=False),
    },
    yolov8=dict(label="YOLOv8", model_from="yolov8_s_visdrone"),
)
