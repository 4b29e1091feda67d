import math
import shutil

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from torch.testing import assert_close

from aerodet import AerodetError, load_config
from aerodet.engine.ema import FusedEMA
from aerodet.spec.schedule import Schedule
from aerodet.weights.checkpoint import read_checkpoint
from helpers import model_of
from spying import spied


def test_the_papers_schedule_on_full_visdrone():
    schedule, per_epoch = Schedule(), 809
    assert [schedule.lr_factor(p) for p in (0, 0.5, 1)] == pytest.approx([1, 0.505, 0.01])
    assert schedule.warmup(per_epoch, per_epoch, 1 / 200) == pytest.approx(1 / 3)
    assert [schedule.accumulation(batch, 200 * per_epoch, 1) for batch in (8, 32, 64, 256)] == [8, 2, 1, 1]
    assert [schedule.mosaic_epochs(epochs) for epochs in (200, 20)] == [190, 16]


def test_a_short_run_finishes_warming_up_and_updates_at_every_batch(scenes, tmp_path):
    _, steps = spied(scenes, tmp_path, epochs=5)
    cosine = [0.01 * (0.01 + 0.99 * (1 + math.cos(math.pi * step / 20)) / 2) for step in range(20)]
    assert [step["lr"] for step in steps] == pytest.approx([0, cosine[1] / 2, *cosine[2:]])
    assert [step["momentum"] for step in steps[:3]] == pytest.approx([0.8, 0.8685, 0.937])
    assert all(step["update"] and step["weight_decay"] == 0.0005 * 2 / 64 for step in steps)


def test_accumulation_ends_with_each_epoch_and_sets_the_decay(scenes, tmp_path):
    schedule = dict(nominal_batch=6, min_updates=1, warmup_max_share=0)
    runner, steps = spied(scenes, tmp_path, epochs=2, **{"train_cfg.schedule": schedule})
    assert [step["update"] for step in steps] == [False, False, True, True] * 2
    assert [step["weight_decay"] for step in steps[2:4]] == pytest.approx([0.0005, 0.0005 / 3])
    assert read_checkpoint(f"{runner.work_dir}/last.pth")["ema_state_dict"]["steps"] == 4


def test_accumulated_gradients_add_up():
    layer = torch.nn.Linear(1, 1, bias=False)
    layer.weight.data.zero_()
    cfg = dict(constructor="SummingOptimizerConstructor", optimizer=dict(type="SGD", lr=1.0), amp=False)
    wrapper = build_optim_wrapper(layer, cfg)
    for update, value in ((False, 2.0), (True, 3.0)):
        wrapper.plan_batch(update)
        wrapper.update_params(layer(torch.tensor([value])).sum())
    assert layer.weight.item() == -5


def test_the_optimizer_holds_every_parameter():
    model = model_of("ptcdet_n_visdrone")
    groups = build_optim_wrapper(model, load_config("ptcdet_n_visdrone").optim_wrapper).optimizer.param_groups
    decay = {id(p): group["weight_decay"] for group in groups for p in group["params"]}
    rfa = model.backbone.stage1[1].blocks[0].conv2
    assert set(decay) == {id(p) for p in model.parameters()}
    assert [decay[id(p)] for p in (rfa.attention, rfa.project.bn.weight, rfa.project.bn.bias)] == [0.0005, 0, 0]


def test_the_average_follows_its_formula():
    layer = torch.nn.BatchNorm1d(1)
    ema, expected = FusedEMA(layer, momentum=0.1, gamma=2), 0
    for step, value in enumerate([1.0, 5.0, -2.0]):
        layer.weight.data.fill_(value)
        layer.running_mean.fill_(value)
        ema.update_parameters(layer)
        expected += (0.9 * math.exp(-(step + 1) / 2) + 0.1 if step else 1) * (value - expected)
    assert [ema.module.weight.item(), ema.module.running_mean.item()] == pytest.approx([expected] * 2)


def test_a_run_resumed_within_an_epoch_ends_exactly_as_an_unbroken_one(scenes, tmp_path):
    options = {"default_hooks.checkpoint.minutes": 0}
    _, whole = spied(scenes, tmp_path / "whole", epochs=2, **options)
    with pytest.raises(KeyboardInterrupt):
        spied(scenes, tmp_path / "broken", dict(stop_at=6), epochs=2, **options)
    shutil.move(tmp_path / "broken", tmp_path / "moved")
    _, rest = spied(scenes, tmp_path / "moved", resume=True, **options)  # the epochs come from the checkpoint
    assert [step["lr"] for step in rest] == [step["lr"] for step in whole[6:]]
    first, second = (read_checkpoint(tmp_path / name / "last.pth") for name in ("whole", "moved"))
    assert second["meta"]["iter"] == 8 and second["meta"]["epoch"] == 2
    for key in ("state_dict", "ema_state_dict"):
        assert_close(first[key], second[key], rtol=0, atol=0)
    assert_close(first["optimizer"]["state"], second["optimizer"]["state"], rtol=0, atol=0)


def test_workers_keep_mosaic_off_at_the_end_and_after_a_late_resume(scenes, tmp_path):
    options = {
        "train_cfg.schedule": dict(close_mosaic_epochs=2, close_mosaic_max_share=1),
        "train_dataloader.num_workers": 1,
        "train_dataloader.persistent_workers": True,
        "train_dataloader.collate_fn.type": "pseudo_collate",
        "model.data_preprocessor.type": "mmdet.DetDataPreprocessor",
        "default_hooks.checkpoint.interval": 2,
    }

    def mosaics(steps):
        return [sample.mosaic for step in steps for sample in step["batch"]["data_samples"]]

    assert mosaics(spied(scenes, tmp_path, epochs=3, **options)[1]) == [True] * 8 + [False] * 16
    assert mosaics(spied(scenes, tmp_path, resume=tmp_path / "epoch_2.pth", **options)[1]) == [False] * 8


def test_a_config_with_persistent_workers_trains_alike_without_any(scenes, tmp_path):
    assert load_config("ptcdet_n_demo").train_dataloader.persistent_workers
    for workers in (0, 1):
        spied(scenes, tmp_path / str(workers), epochs=1, **{"train_dataloader.num_workers": workers})
    weights = (read_checkpoint(tmp_path / f"{workers}/last.pth")["state_dict"] for workers in (0, 1))
    assert_close(*weights, rtol=0, atol=0)


def test_minutes_fit_the_schedule_to_the_time(scenes, tmp_path, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            self.now += 6
            return self.now

    monkeypatch.setattr("aerodet.engine.loop.time", Clock())
    runner, steps = spied(scenes, tmp_path, minutes=1)
    assert len(steps) == 10 and (runner.epoch, runner.max_epochs) == (2, 3)
    assert [step["lr"] for step in steps[1:]] == pytest.approx(
        [0.01 * Schedule().lr_factor(i / 10) for i in range(1, 10)]
    )
    assert (tmp_path / "scores.json").exists() and read_checkpoint(tmp_path / "last.pth")["meta"]["seconds"] == 60


def test_weights_that_hold_nan_stop_the_run_and_spare_the_checkpoint(scenes, tmp_path):
    with pytest.raises(AerodetError, match="weights hold NaN"):
        spied(scenes, tmp_path, dict(poison_from=5), epochs=9, **{"default_hooks.checkpoint.minutes": 0})
    checkpoint = read_checkpoint(tmp_path / "last.pth")
    assert checkpoint["meta"]["iter"] == 5 and all(t.isfinite().all() for t in checkpoint["state_dict"].values())


def test_a_new_run_never_overwrites_an_earlier_one(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [spied(scenes, None, epochs=1)[0].work_dir for _ in range(2)]
    assert names == [str(tmp_path / "work_dirs" / name) for name in ("tiny_config", "tiny_config_2")]
    before = (tmp_path / names[0] / "last.pth").read_bytes()
    with pytest.raises(AerodetError, match="holds an earlier run"):
        spied(scenes, names[0], epochs=1)
    with pytest.raises(AerodetError, match="holds another run"):
        spied(scenes, names[0], resume=f"{names[1]}/last.pth")
    assert (tmp_path / names[0] / "last.pth").read_bytes() == before
