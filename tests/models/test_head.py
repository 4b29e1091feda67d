import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch.testing import assert_close

from aerodet.models.heads.points import points_above
from helpers import model_of, randomise_norms, training_batch

STOCK = {
    "model.type": "YOLODetector",
    "model.backbone.type": "YOLOv8CSPDarknet",
    "model.bbox_head.type": "YOLOv8Head",
}


def twins(**options):
    ours = randomise_norms(model_of("yolov8_n_p2_visdrone", **options))
    stock = model_of("yolov8_n_p2_visdrone", **options, **STOCK)
    stock.load_state_dict(ours.state_dict())
    return ours, stock


@pytest.mark.parametrize("boxes", [0, 14])
def test_losses_and_gradients_equal_those_of_mmyolos_head(boxes):
    ours, stock = twins()
    images, samples = training_batch(boxes=boxes)
    feats = [feat.detach().requires_grad_() for feat in ours.extract_feat(images)]
    got, expected = ours.bbox_head.loss(feats, samples), stock.bbox_head.loss(feats, samples)
    assert_close(got, expected, rtol=1e-4, atol=1e-5)
    assert (got["loss_bbox"] > 0) == (boxes > 0)
    gradients = (torch.autograd.grad(sum(losses.values()), feats) for losses in (got, expected))
    assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_mmdetections_samples_give_the_same_loss():
    model = model_of("yolov8_n_visdrone")
    images, collated = training_batch()
    rows = [collated["bboxes_labels"][image::2] for image in range(2)]
    samples = [DetDataSample(gt_instances=InstanceData(bboxes=r[:, 2:], labels=r[:, 1].long())) for r in rows]
    assert_close(model.loss(images, samples), model.loss(images, collated))


@pytest.mark.parametrize(
    ("multi_label", "threshold", "limit"), [(True, 0.001, 40), (True, 0.3, 500), (False, 0.2, 500)]
)
def test_detections_equal_those_of_mmyolos_head(multi_label, threshold, limit):
    test_cfg = dict(multi_label=multi_label, score_thr=threshold, max_per_img=limit, nms=dict(iou_threshold=0.3))
    ours, stock = twins(**{"model.test_cfg": test_cfg})
    for head in (ours.bbox_head, stock.bbox_head):
        head.eval()
        for branch in head.head_module.cls_preds:
            branch[-1].bias.data.fill_(-1)
    feats = [torch.randn(2, 8 * stride, 64 // stride, 96 // stride) / 5 for stride in (4, 8, 16, 32)]
    meta = dict(ori_shape=(120, 192), img_shape=(64, 96), scale_factor=(0.5, 0.5), pad_param=(2, 2, 0, 0))
    samples = [DetDataSample(metainfo=meta)] * 2
    with torch.no_grad():
        results = [model.bbox_head.predict(feats, samples, rescale=True) for model in (ours, stock)]
    for got, expected in zip(*results):
        assert len(expected) >= 20 and torch.equal(got.labels, expected.labels)
        assert_close(got.scores, expected.scores)
        assert_close(got.bboxes, expected.bboxes, atol=1e-3, rtol=0)


@pytest.mark.parametrize("share", [0, 1])
@torch.no_grad()
def test_candidates_are_the_dense_outputs_above_the_threshold(share, monkeypatch):
    monkeypatch.setattr("aerodet.models.heads.patches.SPARSE_SHARE", share)  # by whole maps, then by patches
    head = randomise_norms(model_of("yolov8_n_p2_visdrone")).bbox_head.eval()
    for branch in head.head_module.cls_preds:
        branch[-1].bias.data.zero_()
    feats = [torch.randn(2, 8 * stride, 64 // stride, 96 // stride) / 5 for stride in (4, 8, 16, 32)]
    boxes, scores = head.dense(feats)
    conf = scores.amax(-1).quantile(0.5, interpolation="midpoint").item()
    for got, all_boxes, all_scores in zip(points_above(head, feats, conf).by_image(2), boxes, scores, strict=True):
        keep = all_scores.amax(1) > conf
        assert_close(
            [torch.from_numpy(each) for each in got], [all_boxes[keep], all_scores[keep]], atol=1e-3, rtol=1e-4
        )
