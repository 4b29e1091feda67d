# For the synthetic scenes of `aerodet demo`. AdamW learns faster than SGD in a run this short.
_base_ = "../ptcdet/ptcdet_n_visdrone.py"

classes = ("pedestrian", "car", "truck")
image_size = 192
train_dataloader = dict(batch_size=8, num_workers=1)
train_cfg = dict(max_epochs=6, val_interval=3)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=0.003, weight_decay=0.01))
