_base_ = "../_base_/studies/aerodet_start.py"

title = "One change at a time to the recipe, on the same number of crops"
train_cfg = dict(max_epochs=2)

__crop = "train_dataloader.dataset.pipeline.0"
rows = dict(
    start={},
    rate={"optim_wrapper.optimizer.lr": 0.015},
    class_loss={"model.bbox_head.loss_cls.loss_weight": 2.0},
    adamw={"optim_wrapper.optimizer.type": "AdamW"},
    plain_assigner={"model.train_cfg.assigner": dict(_delete_=True, type="SparseTaskAlignedAssigner")},
    full_balance={f"{__crop}.balance": 1.0},
    ignore_regions={
        f"{__crop}.keep_ignored": True,
        "train_dataloader.collate_fn.type": "collate_with_ignored",
        "model.bbox_head.ignore_regions": True,
    },
    no_sppf={"model.backbone.pooling": False},
)
report = dict(ticks={})  # each row makes one change, which its name says
