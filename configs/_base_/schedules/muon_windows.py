# aerodet's own schedule, for samples that are small windows: Muon, with an update after each batch.
_base_ = "linear_200e.py"

optim_wrapper = dict(optimizer=dict(_delete_=True, type="MuonAdamW", lr=0.01, weight_decay=0.04), amp="native")
train_cfg = dict(schedule=dict(nominal_batch=16, warmup_epochs=0, close_mosaic_max_share=0.1))
custom_hooks = [dict(type="UpdateEMAHook", window=0.03)]
