# A study that gives the benchmarks trained weights quickly, by aerodet's own recipe.
_base_ = "aerodet::aerodet/aerodet_s_visdrone.py"

minutes = 4
train_dataloader = dict(batch_size=4)
optim_wrapper = dict(optimizer=dict(lr=0.004))
test_dataloader = dict(dataset=dict(indices=8))
val_dataloader = test_dataloader
rows = dict(
    yolov8=dict(model_from="yolov8_s_p2_visdrone"),
    ptcdet=dict(model_from="ptcdet_s_visdrone"),
    cpdd=dict(model_from="cpdd_s_visdrone"),
)
