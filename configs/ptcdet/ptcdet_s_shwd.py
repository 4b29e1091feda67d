_base_ = [
    "../_base_/models/ptcdet_s.py",
    "../_base_/datasets/shwd.py",
    "../_base_/schedules/cosine_200e.py",
    "../_base_/runtime.py",
]

model = dict(bbox_head=dict(head_module=dict(num_classes=2)))
