_base_ = [
    "../_base_/models/ptcdet_s.py",
    "../_base_/datasets/aitod.py",
    "../_base_/schedules/cosine_200e.py",
    "../_base_/runtime.py",
]

model = dict(bbox_head=dict(head_module=dict(num_classes=8)), test_cfg=dict(max_per_img=1500))
