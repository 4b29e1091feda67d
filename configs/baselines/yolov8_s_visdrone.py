_base_ = [
    "../_base_/models/yolov8_s.py",
    "../_base_/datasets/visdrone.py",
    "../_base_/schedules/cosine_200e.py",
    "../_base_/runtime.py",
]
