import pytest

from aerodet import AerodetError, load_config
from aerodet.config import datasets_of, find_config
from aerodet.trees import walk
from helpers import write


def test_each_setting_reaches_all_that_depends_on_it(tmp_path):
    text = (
        "_base_ = 'aerodet::ptcdet/ptcdet_n_visdrone.py'\nclasses = ('van', 'car')\nimage_size = 320\nepochs = 7"
    )
    cfg = load_config(write(tmp_path / "mine.py", text), batch_size=3, data_root="/frames")
    nodes = list(walk(cfg.to_dict()))
    assert [node["num_classes"] for node in nodes if "num_classes" in node] == [2]
    assert [node["size"] for node in nodes if "size" in node] == [320] * 4
    assert [(d.data_root, d.metainfo.classes) for d in datasets_of(cfg)] == [("/frames", ("van", "car"))] * 3
    assert (cfg.train_cfg.max_epochs, cfg.train_dataloader.batch_size) == (7, 3)


def test_mmdetections_own_keys_still_work():
    cfg = load_config("ptcdet_n_visdrone", **{"train_cfg.max_epochs": 3, "val_dataloader.dataset.data_root": "x"})
    assert (cfg.train_cfg.max_epochs, cfg.val_dataloader.dataset.data_root) == (3, "x")


def test_names_and_repository_paths_work_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ("ptcdet_s_visdrone", "ptcdet_s_visdrone.py", "configs/ptcdet/ptcdet_s_visdrone.py")
    assert {find_config(name).parts[-2:] for name in names} == {("ptcdet", "ptcdet_s_visdrone.py")}
    with pytest.raises(AerodetError, match="no such config"):
        find_config("my_configs/ptcdet_s_visdrone.py")
    with pytest.raises(AerodetError, match="Did you mean ptcdet_s_visdrone"):
        find_config("ptcdet_s_visdorne")


@pytest.mark.parametrize(
    "setting",
    [dict(image_size=100), dict(epochs=0), dict(batch_size=1.5), dict(minutes=-1), dict(classes=("a", "a"))],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(AerodetError, match=next(iter(setting))):
        load_config("ptcdet_n_visdrone", **setting)
