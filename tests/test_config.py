import copy
import re

import pytest
from mmengine.config import Config

from aerodet import AerodetError, load_config
from aerodet.spec.config import find_config
from aerodet.spec.model import network_size
from aerodet.spec.sections import datasets_of
from aerodet.trees import differences, merge, walk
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


@pytest.mark.parametrize(
    "key, nearest",
    [
        ("imagesize", "image_size"),
        ("epoch", "epochs"),
        ("lr", "optim_wrapper.optimizer.lr"),
        ("train_cfg.max_epoch", "train_cfg.max_epochs"),
        ("train_cfg.schedule.shap", "train_cfg.schedule.shape"),
        ("train_dataloader.batchsize", "train_dataloader.batch_size"),
        ("train_dataloader.sampler.repeat", "train_dataloader.sampler.repeats"),
        ("train_dataloader.dataset.splitseed", "train_dataloader.dataset.split_seed"),
        (
            "train_dataloader.dataset.pipeline.0.mosaic_probability",
            "train_dataloader.dataset.pipeline.0.mosaic_prob",
        ),
        ("model.test_cfg.score_thresh", "model.test_cfg.score_thr"),
        ("model.test_cfg.nms.iou_thr", "model.test_cfg.nms.iou_threshold"),
        ("model.bbox_head.loss_bbox.ration", "model.bbox_head.loss_bbox.ratio"),
        ("optim_wrapper.lr", "optim_wrapper.optimizer.lr"),
        ("optim_wrapper.optimizer.weightdecay", "optim_wrapper.optimizer.weight_decay"),
        ("default_hooks.checkpiont.interval", "default_hooks.checkpoint"),
        ("custom_hooks.0.windows", "custom_hooks.0.window"),
        ("randomness.sed", "randomness.seed"),
    ],
)
def test_an_option_that_nothing_reads_is_refused_with_the_nearest_key(key, nearest):
    with pytest.raises(AerodetError, match=rf"nothing reads the option .* Did you mean {re.escape(nearest)}\?"):
        load_config("ptcdet_n_visdrone", **{key: 1})


def test_a_files_own_variables_are_legal_but_no_options(tmp_path):
    config = write(tmp_path / "mine.py", "_base_ = 'aerodet::ptcdet/ptcdet_n_visdrone.py'\nmy_rate = 3")
    assert load_config(config).my_rate == 3
    with pytest.raises(AerodetError, match="only a variable in the config's file"):
        load_config(config, my_rate=4)


def test_what_is_given_later_or_deeper_wins(tmp_path):
    text = "_base_ = 'aerodet::demo/ptcdet_n_demo.py'\nbatch_size = 5\n"
    text += "rows = dict(a={'train_dataloader.batch_size': 3})"
    study = write(tmp_path / "study.py", text)
    sizes = [
        load_config(study, **{"train_dataloader.batch_size": 2}),
        load_config(f"{study}:a"),
        load_config(f"{study}:a", batch_size=7),
    ]
    assert [cfg.train_dataloader.batch_size for cfg in sizes] == [2, 3, 7]


def test_a_scale_that_a_model_does_not_come_in_is_refused():
    with pytest.raises(AerodetError, match="has no effect on a TimmBackbone"):
        load_config("aerodet_r18_visdrone", model_scale="n")


def test_the_size_of_a_pipeline_without_fitimage_is_its_own():
    def size(*steps):
        cfg = load_config(
            "ptcdet_n_visdrone", **{"test_dataloader.dataset.pipeline": [dict(type="LoadImage"), *steps]}
        )
        return network_size(cfg.to_dict())

    assert [size(), size(dict(type="mmdet.Resize", scale=(1333, 800)))] == [None, 1344]


def test_options_merge_as_in_mmengine():
    options = {"a.b.1.c": 2, "a.d": dict(e=dict(_delete_=True, f=1), g=3), "h": [1]}
    ours = dict(a=dict(b=[dict(c=0), dict(c=1, k=5)], d=dict(e=dict(z=0), y=1)), h=(4, 5))
    theirs = Config(copy.deepcopy(ours))
    theirs.merge_from_dict(copy.deepcopy(options))
    before = copy.deepcopy(ours)
    merge(ours, options)
    assert ours == theirs.to_dict()
    merge(before, differences(before, ours))
    assert before == ours
