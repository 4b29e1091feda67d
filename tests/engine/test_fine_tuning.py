import numpy as np
import pytest
import torch
from torch.testing import assert_close

from aerodet import AerodetError
from aerodet.engine.jobs import evaluate
from aerodet.engine.new_classes import _fitted
from aerodet.evaluation.breakdown import break_down
from aerodet.evaluation.metric import ProtocolMetric
from aerodet.inference.loading import load_runtime
from aerodet.spec.merge import class_groups
from aerodet.weights.checkpoint import read_checkpoint, write_checkpoint
from helpers import TINY, cli
from spying import spied

MERGE = dict(vehicle=["car", "truck"], person="pedestrian")


@pytest.fixture(scope="module")
def relabelled(scenes, tmp_path_factory):
    """`scenes` as COCO, with the classes of `MERGE`."""
    root = tmp_path_factory.mktemp("relabelled") / "data"
    assert cli("data", "convert", scenes, "--to", "yolo", "--out", root) == 0
    for label in root.glob("labels/*/*.txt"):
        rows = (row.split(" ", 1) for row in label.read_text().splitlines())
        label.write_text("".join(f"{int(number == '0')} {box}\n" for number, box in rows))
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [vehicle, person]\n")
    return root


def test_merged_classes_take_their_best_member_and_either_kind_of_label(trained, scenes, relabelled, tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (2, 64, 96, 3), np.uint8)
    plain, merged = load_runtime(trained), load_runtime(trained, merge=dict(vehicle=["car", "truck"]))
    assert merged.info.classes == ["vehicle", "pedestrian"]
    for (_, scores), (_, joined) in zip(plain(images, -1), merged(images, -1), strict=True):
        assert np.array_equal(joined, np.column_stack([scores[:, 1:].max(1), scores[:, 0]]))
    old, new = (
        evaluate(None, trained, tmp_path, merge=MERGE, data_root=root, protocols="coco")
        for root in (scenes, relabelled)
    )
    assert old.metrics["coco/AP50"] == pytest.approx(new.metrics["coco/AP50"], abs=0.01)
    assert old.truth.class_counts() == new.truth.class_counts() and old.metrics["coco/AP50/vehicle"] > 0.1


@pytest.mark.parametrize(
    "merge, cause", [(dict(a=["cat"]), "'cat': the model has only"), (dict(a="car", b="car"), "into both")]
)
def test_a_bad_merge_is_named(merge, cause):
    with pytest.raises(AerodetError, match=cause):
        class_groups(["car", "van"], merge)


def test_new_names_start_as_the_merged_model_and_best_is_never_worse(trained, relabelled, tmp_path, capsys):
    start = read_checkpoint(trained)
    start["meta"]["terms"] = "For testing only."
    write_checkpoint(tmp_path / "start.pth", start)
    options = dict(
        TINY, config="ptcdet_n_demo", classes=("vehicle", "person"), weights=str(tmp_path / "start.pth")
    )
    wrecking = {"optim_wrapper.optimizer.lr": 0.3, "protocols": "coco", "epochs": 1}
    spied(relabelled, tmp_path / "run", **options, **wrecking)
    said, best = capsys.readouterr().out, read_checkpoint(tmp_path / "run/best.pth")
    assert "vehicle starts from car, truck" in said and "For testing only." in said
    assert best["meta"]["iter"] == 0 and best["meta"]["terms"] == "For testing only."
    name = "backbone.stem.conv.weight"
    assert_close(best["state_dict"][name], start["state_dict"][name], rtol=0, atol=0)
    merged = evaluate(None, trained, tmp_path, merge=MERGE, data_root=relabelled, protocols="coco").metrics
    started = evaluate(None, tmp_path / "run/best.pth", tmp_path).metrics
    assert started["coco/AP50/vehicle"] >= merged["coco/AP50/vehicle"] - 0.05


def test_the_rate_is_a_tenth_unless_the_start_scores_poorly_or_it_is_chosen(scenes, tmp_path, monkeypatch):
    spied(scenes, tmp_path / "start", epochs=1)
    start = dict(weights=str(tmp_path / "start/last.pth"), epochs=1)

    def rates(name, score, spy=None, **options):
        monkeypatch.setattr(ProtocolMetric, "evaluate", lambda *_: {"visdrone/AP50": score})
        _, steps = spied(scenes, tmp_path / name, spy, **start, **options)
        return np.array([step["lr"] for step in steps])

    full = rates("plain", 0.0, fine_tuning=None)
    assert full.max() > 0
    for score, share in {0.8: 0.1, 0.25: 0.1**0.5, 0.0: 1}.items():
        assert rates(f"from_{score}", score) == pytest.approx(share * full)
    assert rates("chosen", 0.0, **{"fine_tuning.lr_factor": 0.2}) == pytest.approx(0.2 * full)
    with pytest.raises(KeyboardInterrupt):
        rates("stopped", 0.25, spy=dict(stop_at=0))
    _, steps = spied(scenes, tmp_path / "stopped", resume=True)
    assert [step["lr"] for step in steps] == pytest.approx(0.1**0.5 * full)


def test_the_stored_threshold_has_the_best_f1(trained, tmp_path):
    conf = read_checkpoint(trained)["meta"]["conf"]
    scored = evaluate(None, trained, tmp_path)

    def mean_f1(threshold):
        rows = break_down("visdrone", *scored.outcome.inputs, threshold).by_class
        return np.mean([row["F1"] for name, row in rows.items() if name != "all" and row["objects"]])

    assert load_runtime(trained).info.conf == conf
    assert mean_f1(conf) >= max(map(mean_f1, np.linspace(0.02, 0.9, 23))) - 1e-9


def test_a_new_class_is_fitted_also_where_its_first_member_is_sure_and_wrong():
    kinds = torch.arange(600) % 3  # background, the first member's objects, and the second's
    features = 10 * torch.nn.functional.one_hot(kinds)[:, 1:] + 0.01 * torch.randn(600, 2)
    first_member, targets = torch.tensor([1.2, 0, -12]), torch.tensor([0, 0.5, 0.5])[kinds]
    fitted = _fitted(features, targets, torch.ones(600), first_member)
    assert_close((features @ fitted[:2] + fitted[2]).sigmoid(), targets, rtol=0, atol=0.05)
