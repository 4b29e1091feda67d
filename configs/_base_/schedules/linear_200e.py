# CPDD-YOLOv8's recipe: the rate falls linearly from 0.01 to 0.0001.
_base_ = "cosine_200e.py"

train_cfg = dict(schedule=dict(shape="linear"))
