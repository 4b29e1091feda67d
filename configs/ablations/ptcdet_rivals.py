_base_ = ["../ptcdet/ptcdet_s_visdrone.py", "../_base_/studies/rivals.py"]

title = "PTCDet beside other detectors on VisDrone (its Tables 3 and 4)"
protocols = ("ultralytics-8.3",)
train_cfg = dict(val_interval=1)
rows = dict(
    ptcdet=dict(label="PTCDet", paper=dict(AP50=0.4493, AP=0.2722, parameters=12.12e6)),
    yolov6=dict(paper=dict(parameters=18.53e6)),
    yolov8=dict(paper=dict(AP50=0.3872, AP=0.2301)),
)
report = dict(baseline="yolov8", ticks={})
