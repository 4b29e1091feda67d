import contextlib
import io
import json

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import formats
from aerodet.evaluation.protocols import PROTOCOLS
from helpers import cli, python, write, write_picture


def scored(capsys, truth, results, protocol):
    assert cli("score", truth, results, "--protocol", protocol, "--json") == 0
    printed = capsys.readouterr()
    return json.loads(printed.out), printed.err


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_scores_equal_the_official_evaluators(shared, protocol, capsys):
    files = shared / "VisDrone/VisDrone2019-DET-val", shared / "scoring/visdrone-results"
    if protocol in ("aitod", "tinyperson"):
        files = (shared / "scoring" / protocol / name for name in ("gt.json", "results.json"))
    got, expected = (
        scored(capsys, *files, protocol)[0],
        json.loads((shared / "scoring/expected.json").read_text())[protocol],
    )
    assert got.keys() == expected.keys()
    for key, value in expected.items():
        assert got[key] == pytest.approx(value, abs=1e-5), key


@pytest.mark.parametrize("seed", range(4))
def test_coco_equals_pycocotools_with_crowds_ties_and_ids_from_zero(tmp_path, seed, capsys):
    rng, truth = np.random.default_rng(seed), formats.coco_file(list("abcd"), objects=[])

    def entry():
        box = [*rng.integers(0, 6, 2) * 4.0, *rng.choice([20.0, 24, 32, 36, 96, 104]) + rng.integers(0, 2, 2) * 4]
        return dict(image_id=int(rng.integers(1, 5)), category_id=int(rng.integers(1, 3)), bbox=box)

    for number in range(1, 90):
        each, flags = entry(), dict(iscrowd=int(rng.random() < 0.1), ignore=rng.random() < 0.1)
        truth["annotations"].append(dict(each, id=number, area=each["bbox"][2] * each["bbox"][3], **flags))
    results = write(
        tmp_path / "results.json", json.dumps([dict(entry(), score=round(rng.random(), 1)) for _ in range(900)])
    )
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO(write(tmp_path / "from1.json", json.dumps(dict(truth, info={}))))
        official = COCOeval(labels, labels.loadRes(str(results)), "bbox")
        official.evaluate()
        official.accumulate()
        official.summarize()
    for annotation in truth["annotations"]:
        annotation["id"] -= 1
    got = scored(capsys, write(tmp_path / "from0.json", json.dumps(truth)), results, "coco")[0]
    keys = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
    assert [got[key] for key in keys] == pytest.approx(official.stats.tolist(), abs=1e-9)


@pytest.fixture
def pair(tmp_path):
    """Image a: a car found, a van taken for a car, a large bus missed, a false alarm. Image b has no results."""
    for name in "ab":
        write_picture(tmp_path / f"gt/images/{name}.jpg")
    write(tmp_path / "gt/annotations/a.txt", "10,10,10,10,1,4,0,0\n40,10,20,20,1,5,0,0\n100,10,60,60,1,9,0,0\n")
    write(tmp_path / "gt/annotations/b.txt", "10,10,10,10,1,4,0,0\n")
    rows = [
        "10,10,10,10,0.9,4",
        "40,10,20,20,0.8,4",
        "70,70,5,5,0.7,1",
        "100,10,60,60,0.1,9",
        "10,10,10,10,0.6,11",
    ]
    write(
        tmp_path / "results/A.TXT",
        "\ufeffx,y,w,h,score,category\r\n" + "".join(f"{row},-1,-1\r\n" for row in rows),
    )
    return tmp_path / "gt", tmp_path / "results"


def test_an_image_without_results_counts_and_is_reported(pair, capsys):
    scores, notes = scored(capsys, *pair, "visdrone")
    assert scores["AP50"] == pytest.approx((2 * 0.5 + 0 + 1) / 4)
    assert "1 × image without a result file" in notes and "b.jpg" in notes


def test_the_breakdown_and_the_plots(pair, tmp_path, capsys):
    assert cli("score", *pair, "--out", tmp_path / "out") == 0
    assert (
        "Of 3 small objects (under 32²), 2 are detected (66.7%), and 1 with the right class"
        in capsys.readouterr().out
    )
    breakdown = json.loads((tmp_path / "out/breakdown.json").read_text())
    assert breakdown["by_class"]["all"] == pytest.approx(
        dict(objects=4, detections=3, precision=1 / 3, recall=0.25, F1=2 / 7)
    )
    assert {size: (row["objects"], row["detections"]) for size, row in breakdown["by_size"].items()} == {
        "all": (4, 3),
        "under 8²": (0, 1),
        "8² to 16²": (2, 1),
        "16² to 32²": (1, 1),
        "32² to 96²": (1, 0),
    }
    assert np.argwhere(breakdown["confusion"]).tolist() == [[3, 3], [3, 10], [4, 3], [8, 10], [10, 0]]
    for name in ("pr_curve", "f1_curve", "confusion_matrix"):
        assert cv2.imread(str(tmp_path / f"out/{name}.png")).std() > 10
    assert all((tmp_path / f"out/{name}_curve.pdf").read_bytes().startswith(b"%PDF") for name in ("pr", "f1"))


def test_bad_results_are_named(pair, tmp_path, capsys):
    wrong = write(tmp_path / "r.json", json.dumps([dict(image_id="c", category_id=4, score=1, bbox=[1, 1, 1, 1])]))
    write(pair[1] / "b.txt", "1,2,3,4,0.5,14,-1,-1")
    (tmp_path / "empty").mkdir()
    for results, message in (
        (wrong, "r.json, row 1: "),
        (pair[1], "b.txt, row 1: "),
        (tmp_path / "empty", "no result file"),
    ):
        assert cli("score", pair[0], results) == 1 and message in capsys.readouterr().err


def test_scoring_does_not_import_torch(pair, tmp_path):
    args = ["score", *map(str, pair), "--out", str(tmp_path / "out")]
    assert (
        python(f"import sys, aerodet.cli; aerodet.cli.main({args}); print('torch' in sys.modules)").split()[-1]
        == "False"
    )


def test_the_report_replaces_only_itself_and_idle_flags_are_refused(pair, tmp_path, capsys):
    mine = write(tmp_path / "out/scores.json", "mine")
    for flags, message in (
        (["--out", mine.parent, "--overwrite"], "scores.json: would be replaced"),
        (["--out", pair[0]], "data folder"),
        (["--overwrite"], "--overwrite has no effect"),
        (["--json", "--conf", 0.5], "--conf has no effect"),
    ):
        assert cli("score", *pair, *flags) == 1 and message in capsys.readouterr().err
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "mine"
