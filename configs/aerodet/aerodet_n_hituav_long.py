# The recipe of the shipped checkpoint: larger batches of wider windows, for a long run on a GPU.
_base_ = "aerodet_n_hituav.py"

_base_.train_dataloader.dataset.pipeline[0].update(crop=192, final_crop=384, background=0.5)
train_dataloader = dict(batch_size=48, sampler=dict(repeats=48))
optim_wrapper = dict(optimizer=dict(lr=0.005, weight_decay=0.08))
train_cfg = dict(val_interval=2, schedule=dict(nominal_batch=48, close_mosaic_max_share=0.1))
