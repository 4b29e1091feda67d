"""One of aerodet's networks inside Ultralytics' predictor, for the same weights on both sides."""

import torch
from mmcv.cnn import fuse_conv_bn
from ultralytics.utils.tal import dist2bbox, make_anchors

import peer_ultralytics
from aerodet.inference.loading import open_model
from aerodet.weights.checkpoint import read_checkpoint
from aerodet.weights.rebuild import build_stored_model


class Network(torch.nn.Module):
    """The only layer of an Ultralytics model. It takes RGB from 0 to 1, and gives what `Detect` gives."""

    f, i = -1, 0

    def __init__(self, model):
        super().__init__()
        self.backbone, self.neck, self.head = model.backbone, model.neck, model.bbox_head.head_module

    def forward(self, x):
        logits, distances = self.head(self.neck(self.backbone(x)))[:2]
        points, strides = make_anchors(logits, torch.tensor(self.head.featmap_strides))
        logits, distances = (torch.cat([level.flatten(2) for level in each], 2) for each in (logits, distances))
        return torch.cat([dist2bbox(distances, points.T[None], dim=1) * strides.T, logits.sigmoid()], 1)


def as_yolo(checkpoint):
    """Return an `ultralytics.YOLO` that runs the checkpoint, with its norms folded as its own would be."""
    trained = open_model(checkpoint)
    model = build_stored_model(trained.cfg["model"], checkpoint)
    model.load_state_dict(read_checkpoint(checkpoint)["state_dict"])
    yolo = peer_ultralytics.yolo("yolov8n.yaml")
    yolo.model.model = torch.nn.Sequential(Network(fuse_conv_bn(model.eval())))
    yolo.model.names, yolo.model.save = dict(enumerate(trained.info.classes)), []
    return yolo
