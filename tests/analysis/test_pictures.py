import json
import re
import shutil

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from aerodet import Detector
from aerodet.analysis.heatmap import Explainer, grad_cam, grad_cam_plus_plus
from aerodet.evaluation.breakdown import judge
from aerodet.evaluation.tables import Detections
from aerodet.media.images import read_image
from aerodet.spec.config import shipped_configs
from aerodet.weights.checkpoint import write_checkpoint
from helpers import cli, failure, model_of, record, run


def test_both_methods_equal_their_papers_formulas():
    maps, grads = torch.rand(5, 4, 6, dtype=torch.float64), torch.randn(5, 4, 6, dtype=torch.float64)
    assert_close(grad_cam(maps, grads), sum(g.sum() / 24 * a for a, g in zip(maps, grads)).relu())
    weights = [(g**2 / (2 * g**2 + a.sum() * g**3) * g.relu()).sum() for a, g in zip(maps, grads)]
    assert_close(grad_cam_plus_plus(maps, grads), sum(w * a for w, a in zip(weights, maps)).relu())
    assert_close(grad_cam_plus_plus(maps - 0.6, grads), grad_cam_plus_plus((maps - 0.6).relu(), grads))


def test_the_heat_lies_on_the_objects(trained, scenes):
    explain, detect, inside, outside = Explainer(trained, conf=0.1), Detector(trained, conf=0.1), [], []
    for path in (scenes / "val/images").iterdir():
        heat, _ = explain(read_image(path))
        mask = np.zeros((64, 96), bool)
        for x1, y1, x2, y2 in detect(path).boxes.round().astype(int):
            mask[y1:y2, x1:x2] = True
        inside += heat[mask].tolist()
        outside += heat[~mask].tolist()
    assert np.mean(inside) > 1.5 * np.mean(outside) and max(inside) == 1


@pytest.mark.parametrize(
    "config", [*(n for n in shipped_configs() if n.endswith("_n_visdrone")), "ptcdet_rivals:yolox"]
)
def test_any_model_and_layer_also_without_detections(config, tmp_path):
    write_checkpoint(tmp_path / "new.pth", dict(state_dict=model_of(config).state_dict()))
    image = np.random.default_rng(0).integers(256, size=(50, 96, 3), dtype=np.uint8)
    layers = ["backbone.stage1.0.conv", "neck"]
    heat, count = Explainer(tmp_path / "new.pth", layers, size=96, config=config)(image)
    assert count == 0 and heat.shape == (50, 96) and heat.min() >= 0 and heat.max() in (0, 1)


def test_the_heatmap_command(trained, scenes, tmp_path, capsys):
    image = next((scenes / "val/images").iterdir())
    assert (
        cli("heatmap", trained, trained.with_name("best.pth"), image, "--out", tmp_path, "--classes", "car") == 0
    )
    panels = np.split(cv2.imread(str(tmp_path / "pictures" / f"{image.stem}.jpg")).astype(float), 3, axis=1)
    assert abs(panels[1] - panels[2]).mean() < 2 < 10 < abs(panels[0] - panels[1]).mean()
    assert (tmp_path / "pictures" / f"{image.stem}.pdf").read_bytes().count(b"/Subtype /Image") == 3
    assert cli("heatmap", trained, image, "--out", tmp_path) == 1 and "--overwrite" in capsys.readouterr().err
    assert cli("heatmap", trained, image, "--out", tmp_path, "--overwrite", "--layer", "backbone.stage5") == 1
    assert "backbone.stage4" in capsys.readouterr().err


def test_each_box_is_judged():
    truth = record([[0, 0, 10, 10], [50, 0, 10, 10], [100, 0, 10, 10]], [0, 0, 1])
    boxes = np.array([[1, 0, 10, 10], [0, 0, 10, 10], [100, 0, 10, 10], [50, 0, 10, 10.0]])
    hits, misses, false = judge(
        "coco", truth, Detections(boxes, np.array([0.9, 0.8, 0.7, 0.1]), np.zeros(4, int)), "ab", 0.25
    )
    assert (hits[:, 0].tolist(), misses[:, 0].tolist(), false[:, 0].tolist()) == ([1], [50, 100], [0, 100])


def test_compare_counts_as_the_test_does(trained, scenes, tmp_path, capsys):
    assert cli("compare", trained, trained, "--data", scenes, "--out", tmp_path / "out", "--conf", 0.25) == 0
    hits, misses, false = map(int, re.search(r"last.pth +(\d+) +(\d+) +(\d+)", capsys.readouterr().out).groups())
    counts = json.loads(trained.with_name("breakdown.json").read_text())["by_class"]["all"]
    assert (hits + misses, hits) == (counts["objects"], round(counts["recall"] * counts["objects"]))
    assert false == counts["detections"] - hits and len(list((tmp_path / "out").glob("*.jpg"))) == 5


def test_a_heatmap_explains_the_detections_that_the_test_counts(trained, scenes):
    explain = Explainer(trained)
    explained = sum(explain(read_image(path))[1] for path in (scenes / "val/images").iterdir())
    assert (
        explained
        == json.loads(trained.with_name("breakdown.json").read_text())["by_class"]["all"]["detections"]
        > 0
    )


def test_panels_take_the_users_captions(trained, scenes, tmp_path, capsys):
    args = ["compare", trained, trained, "--data", scenes, "--out", tmp_path, "--count", 1, "--captions"]
    assert "one for each of the 2 models" in failure(capsys, *args, "Ours")
    assert cli(*args, "YOLOv8", "Ours, $5 & 10%") == 0 and "last.pth" not in capsys.readouterr().out
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext (Debian: poppler-utils) to read the PDF")
    (pdf,) = tmp_path.glob("*.pdf")
    assert run("pdftotext", pdf, "-").stdout.split() == ["YOLOv8", "Ours,", "$5", "&", "10%"]
