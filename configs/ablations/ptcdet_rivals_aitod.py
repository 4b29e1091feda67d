_base_ = ["../ptcdet/ptcdet_s_aitod.py", "../_base_/studies/rivals.py"]

title = "PTCDet beside other detectors on AI-TOD (its Table 6)"
protocols = ("ultralytics-8.3",)
train_cfg = dict(val_interval=1)
rows = dict(ptcdet=dict(label="PTCDet", paper=dict(AP50=0.4713, AP=0.2182)))
report = dict(baseline="yolov8", ticks={})
