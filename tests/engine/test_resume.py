import shutil

import pytest
import torch
from torch.testing import assert_close

from aerodet import AerodetError
from aerodet.datasets.synthetic import write_scenes
from aerodet.engine.jobs import train
from aerodet.weights.checkpoint import read_checkpoint
from helpers import tiny_config, write
from spying import CONFIG, spied

EVERY_BATCH = {"default_hooks.checkpoint.minutes": 0}


def assert_same_run(first, second):
    for name in ("last.pth", "best.pth"):
        a, b = read_checkpoint(first / name), read_checkpoint(second / name)
        assert_close(a["state_dict"], b["state_dict"], rtol=0, atol=0)
        assert (a["meta"]["iter"], a["meta"].get("score")) == (b["meta"]["iter"], b["meta"].get("score"))


def test_nothing_has_to_be_repeated_and_only_what_is_given_changes(scenes, tmp_path):
    options = {
        "train_dataloader.sampler.repeats": 2,
        "optim_wrapper.optimizer.lr": 0.02,
        "train_dataloader.dataset.split_seed": 3,
        "val_dataloader.dataset.split_seed": 3,
        "model.backbone.act_cfg": dict(type="ReLU"),
        "batch_size": 3,
        **EVERY_BATCH,
    }
    spied(scenes / "train", tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        spied(scenes / "train", tmp_path / "broken", dict(stop_at=5), **options)
    runner, _ = spied(None, tmp_path / "broken", resume=True, **{"val_dataloader.batch_size": 2})
    assert (runner.train_dataloader.batch_size, runner.val_dataloader.batch_size) == (3, 2)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    _, steps = spied(None, tmp_path / "broken", resume=True, epochs=4, **{"optim_wrapper.optimizer.lr": 0.004})
    assert steps[0]["lr"] == pytest.approx(0.004 * 0.505)


@pytest.mark.parametrize("stop", [4, 8])
def test_an_interrupted_validation_is_made_up_for(scenes, tmp_path, stop, monkeypatch):
    """The first validation is made the best, so that skipping it would lose `best.pth`."""
    from mmengine.logging import MessageHub

    from aerodet.evaluation.metric import ProtocolMetric

    def falling(self, results):
        return {"score": 1 / MessageHub.get_current_instance().get_info("iter")}

    monkeypatch.setattr(ProtocolMetric, "compute_metrics", falling)
    options = {"train_cfg.val_interval": 1, **EVERY_BATCH}
    with pytest.raises(KeyboardInterrupt):
        spied(scenes, tmp_path, dict(stop_validating_at=stop), **options)
    spied(None, tmp_path, resume=True)
    assert [read_checkpoint(tmp_path / name)["meta"]["iter"] for name in ("best.pth", "last.pth")] == [4, 8]
    assert (tmp_path / "scores.json").exists()


def test_resume_finds_the_run_of_its_own_data(scenes, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("other", 1), ("third", 2)):
        write_scenes(tmp_path / name, train=2, val=1, width=96, height=64, seed=seed)
    first, second = (train(CONFIG, data_root=data, epochs=1).work_dir for data in (scenes, tmp_path / "other"))
    untouched = (tmp_path / second / "last.pth").read_bytes()
    assert train(CONFIG, resume=True, data_root=scenes, epochs=2).work_dir == first
    with pytest.raises(AerodetError, match="has runs on different data"):
        train(CONFIG, resume=True)
    with pytest.raises(AerodetError, match="has none of the images that the resumed run was trained on"):
        train(CONFIG, second, resume=True, data_root=scenes)
    capsys.readouterr()
    assert train(CONFIG, resume=True, data_root=tmp_path / "third", epochs=1).work_dir.endswith("_3")
    assert "There is no run of tiny_config on this data" in capsys.readouterr().out
    assert (tmp_path / second / "last.pth").read_bytes() == untouched


def test_the_split_survives_a_folder_that_grew_moved_and_was_renamed(scenes, tmp_path):
    data = shutil.copytree(scenes / "train", tmp_path / "data")
    runner, _ = spied(data, tmp_path / "run", epochs=1)
    before = [(tmp_path / f"run/splits/{name}.txt").read_text().split() for name in ("train", "val")]
    moved = data.rename(tmp_path / "moved")
    for folder in ("images", "annotations"):
        for path in list((moved / folder).iterdir()):
            path.rename(path.with_name(f"x{path.name}"))
        shutil.copytree(scenes / "val" / folder, moved / folder, dirs_exist_ok=True)
    runner, _ = spied(moved, tmp_path / "run", resume=True, epochs=2)
    after = [
        [each["record"].name for each in loader.dataset.data_list]
        for loader in (runner.train_dataloader, runner.val_dataloader)
    ]
    assert after == [[f"x{name}" for name in names] for names in before]


def test_an_edited_config_may_lengthen_a_run_but_not_change_it_unasked(scenes, tmp_path):
    run, rate = tmp_path / "run", "optim_wrapper = dict(optimizer=dict(lr=0.5))"
    spied(scenes, run, config=tiny_config(tmp_path, "epochs = 1\nmy_note = 1"))
    assert len(spied(None, run, config=tiny_config(tmp_path, "epochs = 2\nmy_note = 2"), resume=True)[1]) == 4
    with pytest.raises(
        AerodetError, match=r"trained with optim_wrapper\.optimizer\.lr=0\.01, but tiny now has 0\.5"
    ):
        spied(None, run, config=tiny_config(tmp_path, f"epochs = 3\n{rate}"), resume=True)
    assert len(spied(None, run, config=run / "tiny.py", resume=True, epochs=3)[1]) == 4
    with pytest.raises(AerodetError, match="was trained with"):
        spied(None, run, config="yolov8_n_visdrone", resume=True)


def test_a_resumed_checkpoint_cannot_choose_code_to_run(scenes, tmp_path):
    spied(scenes, tmp_path / "run", epochs=1)
    checkpoint = read_checkpoint(tmp_path / "run/last.pth")
    checkpoint["meta"]["config_data"]["custom_hooks"] = [dict(type="subprocess.run", args=["touch", "ran"])]
    torch.save(checkpoint, tmp_path / "bad.pth")
    with pytest.raises(AerodetError, match=r"bad\.pth: names 'subprocess\.run'"):
        spied(None, tmp_path / "new", resume=tmp_path / "bad.pth")


def test_a_run_replaces_no_file_of_the_users(scenes, tmp_path):
    config, notes = tiny_config(tmp_path), write(tmp_path / "scores.json", "mine")
    text = config.read_text()
    with pytest.raises(AerodetError, match=r"scores\.json: would be replaced"):
        train(config, tmp_path, data_root=scenes, overwrite=True)
    assert sorted(path.name for path in tmp_path.glob("[!._]*")) == ["scores.json", "tiny.py"]
    notes.rename(tmp_path / "notes.json")
    train(config, tmp_path, data_root=scenes, **{"default_hooks.checkpoint.interval": 1})
    train(config, tmp_path, data_root=scenes, epochs=1, overwrite=True)
    assert config.read_text() == text and (tmp_path / "notes.json").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.glob("*.pth")) == ["best.pth", "last.pth"]
    assert read_checkpoint(tmp_path / "last.pth")["meta"]["iter"] == 4
