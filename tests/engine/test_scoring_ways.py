"""However a model is named, it is scored in one way."""

import json
import sys

import numpy as np
import pytest
from mmcv.transforms import BaseTransform
from mmengine.evaluator import BaseMetric
from mmyolo.registry import METRICS, TRANSFORMS

from aerodet import AerodetError, Detector
from aerodet.engine.jobs import evaluate, train
from aerodet.inference.loading import open_model
from helpers import cli, run, tiny_config, write

PART = """
from mmyolo.registry import MODELS
from torch import nn

@MODELS.register_module()
class OwnScale(nn.Conv2d):
    def __init__(self, in_channels):
        super().__init__(in_channels, in_channels, 1)
"""


def assert_same_boxes(first, second):
    assert sum(len(each.scores) for each in first.detections)
    for a, b in zip(first.detections, second.detections, strict=True):
        np.testing.assert_allclose(a.scores[:20], b.scores[:20], atol=1e-4)


def test_the_options_of_training_hold_with_and_without_the_config(scenes, tmp_path):
    config = tiny_config(tmp_path, "test_cfg = dict(type='TiledTestLoop', tile=96, overlap=0.4)")
    rules = {"model.test_cfg": dict(multi_label=False, max_per_img=7, score_thr=0.0)}
    train(
        config,
        tmp_path / "run",
        data_root=scenes,
        epochs=1,
        image_size=128,
        tile=64,
        pixel_range=(3, 900),
        **rules,
    )
    for name in (None, config):
        info = open_model(tmp_path / "run/last.pth", name, with_data=True).info
        assert (info.size, info.tile, info.overlap, info.multi_label, info.max_per_img) == (128, 64, 0.4, False, 7)
        assert tuple(info.pixel_range) == (3, 900)
    scored = evaluate(None, tmp_path / "run/last.pth", tmp_path / "test", tile=0)
    assert max(len(each.scores) for each in scored.detections) == 7
    assert {record.pixel_rules.range for record in scored.truth.records} == {(3, 900)}


@TRANSFORMS.register_module(force=True)
class Darken(BaseTransform):
    def __init__(self, by):
        self.by = by

    def transform(self, results):
        return dict(results, img=results["img"] // (1 + self.by))


@METRICS.register_module(force=True)
class CountImages(BaseMetric):
    default_prefix = "count"

    def process(self, data_batch, data_samples):
        self.results.extend(data_samples)

    def compute_metrics(self, results):
        return dict(images=len(results))


def test_a_configs_own_steps_and_metrics_run(trained, tmp_path):
    def with_step(by):
        text = f"""
_base_ = "aerodet::demo/ptcdet_n_demo.py"
steps = _base_.test_dataloader.dataset.pipeline
steps = [steps[0], dict(type="Darken", by={by}), *steps[1:]]
test_dataloader = dict(num_workers=0, dataset=dict(pipeline=steps))
test_evaluator = [_base_.test_evaluator, dict(type="CountImages")]
image_size = 96
"""
        return write(tmp_path / f"step{by}.py", text)

    plain, same, dark = (
        evaluate(name, trained, tmp_path / "test") for name in (None, with_step(0), with_step(200))
    )
    assert_same_boxes(plain, same)
    assert same.metrics == pytest.approx(plain.metrics | {"count/images": 5}, abs=1e-4)
    assert dark.metrics["visdrone/AP50"] < plain.metrics["visdrone/AP50"] / 2
    with pytest.raises(AerodetError, match="has the step Darken"):
        Detector(trained, config=with_step(0))


def test_every_flag_works_without_a_config(trained, tmp_path):
    flags = ["--tta", "--half", "--out", tmp_path / "a.pkl", "--show-dir", "shown", "--device", "cpu"]
    assert cli("test", trained, "--work-dir", tmp_path / "alone", *flags) == 0
    assert cli("test", "ptcdet_n_demo", trained, "--work-dir", tmp_path / "named", *flags, "--overwrite") == 0
    alone, named = (
        json.loads(next(tmp_path.glob(f"{name}/*/scores.json")).read_text()) for name in ("alone", "named")
    )
    assert alone == named and alone["visdrone/AP50"] > 0 and len(list(tmp_path.glob("alone/*/shown/*.jpg"))) == 5


def test_a_test_refuses_an_option_of_training(trained, tmp_path):
    with pytest.raises(AerodetError, match="does not read the option epochs"):
        evaluate(None, trained, tmp_path, epochs=3)
    with pytest.raises(AerodetError, match=r"Did you mean test_dataloader\.dataset\.split"):
        evaluate(None, trained, tmp_path, **{"val_dataloader.dataset.split": "test"})


def test_a_checkpoint_with_a_users_part_opens_by_its_module_at_any_scale(scenes, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write(tmp_path / "own_scale.py", PART).parent)
    text = """
custom_imports = dict(imports=["own_scale"])
model = dict(backbone=dict(plugins=[dict(cfg=dict(type="OwnScale"), stages=(False, True, True))]))
"""
    train(tiny_config(tmp_path, text), tmp_path / "run", data_root=scenes, epochs=1, model_scale="m")
    code = """
import sys, aerodet
try:
    aerodet.Detector("run/last.pth")
except aerodet.AerodetError as error:
    print(error)
for config in ("own_scale.py", "own_scale", "tiny.py"):
    print(aerodet.Detector("run/last.pth", config=config).predictor.runtime.model.backbone.widen_factor)
"""
    refusal, *factors = run(sys.executable, "-c", code, cwd=tmp_path).stdout.splitlines()
    assert "names 'OwnScale'" in refusal and "--config" in refusal and factors == ["0.75"] * 3
