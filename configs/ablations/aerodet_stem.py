# Run it on full-size frames, with whole flights held out by tools/hold_out_flights.py.
_base_ = "../aerodet/aerodet_n_visdrone.py"

title = "Four times the pixels on the same grid, in the same time"
minutes = 4
protocols = ("ultralytics",)

__crop = "train_dataloader.dataset.pipeline.0"
__widths, __strides = [256, 384, 512], [8, 16, 32]
__full_size = {"image_size": 1280, f"{__crop}.crop": 192}
__residual = {**__full_size, "model_from": "aerodet_n_1280_visdrone"}
__with_sppf = {**__residual, "model.backbone": dict(depths=[3, 6, 6])}
__wide_end = {**__residual, f"{__crop}.final_crop": 384, "train_cfg.schedule.close_mosaic_max_share": 0.05}

rows = dict(
    c2f_640={},
    c2f_1280={
        **__full_size,
        "model.backbone": dict(widths=[128, *__widths], stem_stride=4),
        "model.neck": dict(in_channels=__widths, out_channels=__widths),
        "model.bbox_head.head_module": dict(in_channels=__widths, featmap_strides=__strides),
        "model.bbox_head.prior_generator.strides": __strides,
    },
    residual=__with_sppf,
    wide_windows={**__with_sppf, f"{__crop}.crop": 320, "batch_size": 8, "train_cfg.schedule.nominal_batch": 8},
    deep_late={**__wide_end, "model.backbone": dict(depths=[3, 9, 6], pooling=False)},
    deep_early={**__wide_end, "model.backbone": dict(depths=[6, 6, 3], pooling=False)},
)
report = dict(ticks={})
