_base_ = [
    "../_base_/models/cpdd_s.py",
    "../_base_/datasets/visdrone.py",
    "../_base_/schedules/linear_200e.py",
    "../_base_/runtime.py",
]
