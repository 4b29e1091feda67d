# The shipped checkpoint's recipe, for hours of training on full-size frames. Its windows show the frames at
# 640 to 1,640 px, so that the model serves at any size in between.
_base_ = "aerodet_n_visdrone.py"

for __loader in (_base_.val_dataloader, _base_.test_dataloader):
    __loader.dataset.pipeline[2].size = 832
_base_.tta_pipeline[1].transforms[1][0].size = 832
__steps = [
    dict(type="ObjectCrop", size=1024, crop=160, final_crop=288, balance=0.6, zoom=1.6, turn_prob=0.2),
    dict(type="YOLOv5HSVRandomAug", saturation_delta=0.5, value_delta=0.35),
    _base_.train_dataloader.dataset.pipeline[-1],
]
train_dataloader = dict(batch_size=24, dataset=dict(pipeline=__steps))
optim_wrapper = dict(optimizer=dict(lr=0.005))
train_cfg = dict(val_interval=4, schedule=dict(nominal_batch=24))
