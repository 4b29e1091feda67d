_base_ = ["../ptcdet/ptcdet_s_tinyperson.py", "../_base_/studies/rivals.py"]

title = "PTCDet beside other detectors on TinyPerson (its Table 5)"
protocols = ("ultralytics-8.3",)
train_cfg = dict(val_interval=1)
rows = dict(ptcdet=dict(label="PTCDet", paper=dict(AP50=0.2941, AP=0.1092)))
report = dict(baseline="yolov8", ticks={})
