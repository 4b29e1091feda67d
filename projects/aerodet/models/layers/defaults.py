"""YOLOv8's normalisation and activation."""

NORM = dict(type="BN", momentum=0.03, eps=0.001)
ACT = dict(type="SiLU", inplace=True)
