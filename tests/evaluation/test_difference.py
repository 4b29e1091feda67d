import json
import runpy

import numpy as np
import pytest
from scipy import stats

from aerodet.datasets.records import Kind
from aerodet.evaluation.bootstrap import draw_resamples, resampled_scores
from aerodet.evaluation.curves import RECALL_STEPS, Curve, trapezoid_area
from aerodet.evaluation.difference import Runs, difference
from aerodet.evaluation.protocols import PROTOCOLS
from aerodet.evaluation.scoring import score
from aerodet.evaluation.tables import Detections
from helpers import ROOT, cli, failure, record, write


def images_and_detections(random, count):
    """With every kind of truth, a rare class, empty images, and scores that tie within and between images."""
    records, detections = [], []
    for _ in range(count):
        objects, found = random.integers(7), random.integers(14)
        boxes = np.hstack([random.uniform(0, 70, (objects + 1, 2)), random.uniform(8, 30, (objects + 1, 2))])
        labels = random.choice(3, objects + 1, p=[0.6, 0.35, 0.05])
        kinds = random.choice(list(Kind), objects, p=[0.75, *[0.05] * 5])
        records.append(record(boxes[:-1], np.where(kinds == Kind.REGION, -1, labels[:-1]), kinds))
        source = random.integers(objects + 1, size=found)
        guesses = np.abs(boxes[source] + random.normal(0, 1.5, (found, 4)))
        names = np.where(random.random(found) < 0.8, labels[source], random.integers(4, size=found))
        detections.append(Detections(guesses, random.random(found).round(1), names))
    return records, detections


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", PROTOCOLS)
def test_each_resample_scores_as_its_images_do_by_the_protocol(name, seed):
    records, detections = images_and_detections(np.random.default_rng(seed), 12)
    repeats = draw_resamples(12, 56)
    resampled = resampled_scores(PROTOCOLS[name], records, detections, "abc", repeats)
    assert list(resampled) == (["AP50"] if name == "tinyperson" else ["AP50", "AP"])
    for number in range(0, 56, 5):
        drawn = np.repeat(np.arange(12), repeats[number])
        expected = score(name, [records[i] for i in drawn], [detections[i] for i in drawn], "abc").overall
        for key, values in resampled.items():
            assert values[number] == pytest.approx(expected[key], abs=1e-12) and values[number] > 0


@pytest.mark.parametrize("drop", [False, True])
def test_the_trapezoid_area_is_that_over_every_detection(drop):
    random = np.random.default_rng(0)
    for _ in range(300):
        counted = random.integers(1, 40)
        places = np.flatnonzero(random.random(counted) < random.random()) + 1
        curve = Curve(places, counted, random.choice([max(len(places), 1), len(places) + 3, 50]))
        recall, precision = curve.points()
        tail = [recall[-1], 1] if drop else [1]
        envelope = np.maximum.accumulate(np.concatenate([[1], precision, np.zeros(len(tail))])[::-1])[::-1]
        samples = np.interp(RECALL_STEPS, np.concatenate([[0], recall, tail]), envelope)
        assert trapezoid_area(curve, drop) == pytest.approx((samples[1:] + samples[:-1]).mean() / 2, abs=1e-12)


def test_where_images_change_nothing_the_interval_is_students():
    first, second, shared = np.array([0.40, 0.42, 0.45]), np.array([0.47, 0.44]), np.linspace(-0.1, 0.1, 30)
    found = difference(Runs(first, first[:, None] + shared), Runs(second, second[:, None] + shared), 100)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_ind(second, first).confidence_interval()))


def test_for_one_run_each_and_a_plain_mean_the_interval_is_the_paired_t_tests():
    first, noise = np.random.default_rng(0).random((2, 50))
    second, repeats = first + noise / 10, draw_resamples(50, 5000)
    found = difference(
        *(Runs(each.mean(keepdims=True), (repeats @ each / 50)[None]) for each in (first, second)), 50
    )
    expected = stats.ttest_rel(second, first).confidence_interval()
    assert found.high - found.low == pytest.approx(expected.high - expected.low, rel=0.03)
    assert found.verdict == "higher" and not found.covers_seeds


def test_rows_that_differ_only_in_seed_are_called_different_about_one_time_in_twenty():
    simulation = runpy.run_path(str(ROOT / "benchmarks/false_alarms.py"))
    case = simulation["Case"](seeds=3, seed_spread=0.5)
    ours, by_images_alone = simulation["called_different"](case, trials=200, images=20, resamples=20)
    assert 0.02 <= ours <= 0.085 and by_images_alone > 0.2


@pytest.fixture
def files(tmp_path):
    """Truth of 30 images with one object each; results that find all of them, all but one, and half."""
    images = [dict(id=number, file_name=f"{number}.jpg", width=99, height=99) for number in range(1, 31)]
    boxes = [dict(id=n, image_id=n, category_id=1, bbox=[5, 5, 40, 40], score=0.9) for n in range(1, 31)]
    truth = dict(images=images, annotations=boxes, categories=[dict(id=1, name="boat")])
    contents = dict(truth=truth, all=boxes, most=boxes[1:], half=boxes[:15])
    return {name: write(tmp_path / f"{name}.json", json.dumps(content)) for name, content in contents.items()}


def test_score_compares_two_result_files(files, tmp_path, capsys):
    args = ["score", files["truth"], files["all"], files["half"], "--protocol", "visdrone"]
    assert cli(*args, "--json", "--out", tmp_path / "out") == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "out/difference.json").read_text()) and printed["images"] == 30
    margin = stats.t.ppf(0.975, 29) * np.sqrt(0.25 / 29)  # AP is here the share of the images that are found
    assert printed["AP50"]["difference"] == -0.5 and printed["AP50"]["includes_zero"] is False
    assert printed["AP50"]["high"] + 0.5 == pytest.approx(margin, rel=0.1)
    for same in ("most", "all"):
        assert cli("score", files["truth"], files["all"], files[same]) == 0
        assert "For AP50 and AP the interval includes zero" in capsys.readouterr().out
    assert "--conf has no effect" in failure(capsys, *args, "--conf", 0.5)
    assert "absent.json" in failure(capsys, *args[:3], tmp_path / "absent.json")
