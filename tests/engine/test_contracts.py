"""MMEngine's parts in aerodet's configs, and aerodet's in stock ones."""

import json
import math
from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from mmyolo.registry import HOOKS, MODELS, RUNNERS
from torch import nn
from torch.testing import assert_close

import formats
from aerodet import AerodetError, Detector, load_config
from aerodet.engine import jobs
from aerodet.models import SharedHeadModule
from aerodet.weights.checkpoint import read_checkpoint
from helpers import cli, tiny_config, write
from spying import CONFIG, spied

STEPS = dict(type="MultiStepLR", milestones=[1, 2], gamma=0.1)
STOCK_LOOP = dict(_delete_=True, type="EpochBasedTrainLoop", max_epochs=3, val_interval=2)
SAMPLES = {
    "train_dataloader.collate_fn.type": "pseudo_collate",
    "model.data_preprocessor.type": "mmdet.DetDataPreprocessor",
}


def rates(steps):
    return [step["lr"] for step in steps]


def weights(folder, name="last.pth"):
    return read_checkpoint(folder / name)["state_dict"]


@pytest.mark.parametrize("loop", [{}, STOCK_LOOP])
def test_a_param_scheduler_alone_sets_the_rate_also_after_a_resume(scenes, tmp_path, loop):
    options = dict(epochs=3, param_scheduler=[STEPS], train_cfg=loop, **{"default_hooks.checkpoint.minutes": 0})
    _, steps = spied(scenes, tmp_path / "whole", **options)
    assert rates(steps) == pytest.approx([0.01] * 4 + [0.001] * 4 + [0.0001] * 4)
    assert {step["momentum"] for step in steps} == {0.937}
    with pytest.raises(KeyboardInterrupt):
        spied(scenes, tmp_path / "broken", dict(stop_at=6), **options)
    _, rest = spied(None, tmp_path / "broken", resume=True)
    assert rates(rest) == rates(steps)[4 if loop else 6 :]
    assert_close(weights(tmp_path / "whole"), weights(tmp_path / "broken"), rtol=0, atol=0)
    _, more = spied(None, tmp_path / "broken", resume=True, epochs=4, **{"optim_wrapper.optimizer.lr": 0.5})
    assert rates(more) == pytest.approx([0.005] * 4)


@pytest.mark.parametrize(
    "loop", [dict(type="EpochBasedTrainLoop"), dict(type="IterBasedTrainLoop", max_iters=8, val_interval=8)]
)
def test_stock_loops_follow_the_same_schedule(scenes, tmp_path, loop, monkeypatch):
    monkeypatch.setattr("mmengine.runner.loops.time.sleep", lambda seconds: None)
    _, ours = spied(scenes, tmp_path / "ours")
    _, stock = spied(scenes, tmp_path / "stock", train_cfg=loop)
    assert rates(stock) == rates(ours)
    assert_close(*([step["batch"]["inputs"] for step in steps] for steps in (stock, ours)), rtol=0, atol=0)
    assert [read_checkpoint(tmp_path / "stock" / name)["meta"]["iter"] for name in ("last.pth", "best.pth")] == [
        8,
        8,
    ]


def test_a_stock_wrapper_accumulates_in_its_own_way(scenes, tmp_path):
    runner, _ = spied(scenes, tmp_path, optim_wrapper=dict(type="OptimWrapper", accumulative_counts=2))
    assert type(runner.optim_wrapper) is OptimWrapper
    assert read_checkpoint(tmp_path / "last.pth")["ema_state_dict"]["steps"] == 4


def test_stock_parameter_groups_keep_their_own_rates(scenes, tmp_path):
    groups = dict(custom_keys=dict(backbone=dict(lr_mult=0.1)))
    wrapper = dict(_delete_=True, type="OptimWrapper", optimizer=dict(type="AdamW", lr=0.01), paramwise_cfg=groups)
    _, steps = spied(scenes, tmp_path, optim_wrapper=wrapper)
    assert steps[4]["lr"] == pytest.approx(0.001 * 0.505)
    with pytest.raises(AerodetError, match=r"paramwise_cfg needs .*_delete_=True"):
        spied(scenes, tmp_path / "merged", optim_wrapper=dict(paramwise_cfg=groups))


@pytest.mark.parametrize(
    "loader",
    [
        dict(sampler=dict(type="DefaultSampler")),
        dict(batch_sampler=dict(type="mmdet.AspectRatioBatchSampler")),
        "repeated",
    ],
)
def test_mosaic_closes_with_stock_samplers_and_wrappers(scenes, tmp_path, loader):
    if loader == "repeated":
        inner = load_config(CONFIG).to_dict()["train_dataloader"]["dataset"]
        loader = dict(dataset=dict(_delete_=True, type="RepeatDataset", times=1, dataset=inner))
    closing = {"train_cfg.schedule": dict(close_mosaic_epochs=1, close_mosaic_max_share=1)}
    _, steps = spied(scenes, tmp_path, train_dataloader=loader, **closing, **SAMPLES)
    mosaics = [sample.mosaic for step in steps for sample in step["batch"]["data_samples"]]
    assert mosaics == [True] * 8 + [False] * 8


def test_the_stock_checkpoint_hook_saves_what_resumes(scenes, tmp_path):
    hook = {"default_hooks.checkpoint": dict(type="CheckpointHook", interval=1, save_best="auto")}
    spied(scenes, tmp_path / "whole", **hook)
    with pytest.raises(KeyboardInterrupt):
        spied(scenes, tmp_path / "broken", dict(stop_at=6), **hook)
    spied(None, tmp_path / "broken", resume=True)
    assert_close(*(weights(tmp_path / run, "epoch_2.pth") for run in ("whole", "broken")), rtol=0, atol=0)


@pytest.mark.parametrize("build", [Runner.from_cfg, RUNNERS.build])
def test_a_config_trains_in_a_runner_built_by_hand(scenes, tmp_path, build):
    cfg = load_config(CONFIG, data_root=scenes, work_dir=str(tmp_path / "run"), epochs=1)
    build(cfg).train()
    meta = read_checkpoint(tmp_path / "run/last.pth")["meta"]
    assert meta["iter"] == 4 and (tmp_path / "run/scores.json").exists()


STOCK = """
_base_ = "mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py"
scale = (64, 64)
load = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_bbox=True)]
resize = [dict(type="YOLOv5KeepRatioResize", scale=scale), dict(type="LetterResize", scale=scale)]
pack = dict(type="mmdet.PackDetInputs", meta_keys=("img_id", "img_path", "ori_shape", "scale_factor", "pad_param"))
mosaic = [dict(type="Mosaic", img_scale=(32, 32), pre_transform=load), dict(pack, meta_keys=())]
loader = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(loader, dataset=dict(pipeline=load + mosaic))
val_dataloader = test_dataloader = dict(loader, dataset=dict(pipeline=[load[0], *resize, load[1], pack]))
_base_.custom_hooks[1].switch_pipeline = [*load, *resize, pack]
model = dict(test_cfg=dict(score_thr=0.0))
"""


def test_a_stock_config_takes_data_epochs_and_batch_and_keeps_its_recipe(tmp_path):
    data, config = formats.voc(tmp_path / "data", dict(train=4, val=2)), write(tmp_path / "stock.py", STOCK)
    runner, steps = spied(data, tmp_path / "run", config=config, epochs=5, batch_size=4)
    cfg = runner.cfg
    assert len(steps) == 5 and cfg.optim_wrapper.optimizer.batch_size_per_gpu == 4
    assert (cfg.default_hooks.param_scheduler.max_epochs, cfg.custom_hooks[1].switch_epoch) == (5, 4)
    assert steps[2]["lr"] == pytest.approx(2 / 1000 * 0.01 * (0.6 * 0.99 + 0.01))  # MMYOLO's own warm-up
    assert cfg.model.train_cfg.assigner.num_classes == 2
    last = tmp_path / "run/epoch_5.pth"
    named, alone = (jobs.test(name, last, tmp_path / "test") for name in (config, None))
    assert named.keys() >= {"coco/AP50"} and named == pytest.approx(alone, nan_ok=True)
    assert Detector(last).predictor.size == 64


def test_aerodets_parts_work_in_a_stock_config(tmp_path):
    ours = """
train_cfg = dict(type="FittedTrainLoop")
train_dataloader.update(sampler=dict(type="TicketSampler", repeats=2))
default_hooks = dict(checkpoint=dict(_delete_=True, type="RunCheckpointHook"), progress=dict(type="ProgressHook"))
val_evaluator = dict(_delete_=True, type="ProtocolMetric", protocols="coco")
"""
    data = formats.coco(tmp_path / "data", dict(train=4, val=2))
    files = {}
    for split in ("train", "val"):
        labels = data / f"annotations/instances_{split}2017.json"
        labels.write_text(labels.read_text().replace('"iscrowd"', '"area": 1, "iscrowd"'))
        dataset = dict(
            data_root=str(data),
            ann_file=f"annotations/instances_{split}2017.json",
            data_prefix=dict(img=f"{split}2017"),
        )
        files[f"{split}_dataloader.dataset"] = dict(dataset, batch_shapes_cfg=None)
    config = write(tmp_path / "stock.py", STOCK + ours)
    runner, steps = spied(
        None, tmp_path / "run", config=config, epochs=1, batch_size=4, classes=("boat", "no"), **files
    )
    assert len(steps) == 2 and read_checkpoint(tmp_path / "run/best.pth")["meta"]["metric"] == "coco/AP"
    assert runner.val_evaluator.metrics[0].outcome.scores[0].objects == {"boat": 2, "no": 4}  # by number


def test_a_stock_config_is_tested_by_its_own_data_set_and_metric(trained, scenes, tmp_path):
    assert cli("data", "convert", scenes, "--to", "coco", "--out", tmp_path / "coco") == 0
    labels = next((tmp_path / "coco").rglob("*val*.json"))
    images = next((tmp_path / "coco").rglob("synthetic_val_0000.jpg")).parent
    first = json.loads(labels.read_text())["images"][0]["file_name"]
    folder = images.parents[len(Path(first).parts) - 2] if "/" in first else images
    steps = load_config("ptcdet_n_demo", image_size=96).to_dict()["test_dataloader"]["dataset"]["pipeline"][:3]
    dataset = dict(
        type="mmdet.CocoDataset", ann_file=str(labels), data_prefix=dict(img=str(folder)), test_mode=True
    )
    dataset["pipeline"] = [*steps, dict(type="mmdet.PackDetInputs")]
    text = f"""
default_scope = "mmyolo"
model = {load_config("ptcdet_n_demo").to_dict()["model"]!r}
test_dataloader = dict(sampler=dict(type="DefaultSampler", shuffle=False), dataset={dataset!r})
test_evaluator = dict(type="mmdet.CocoMetric", ann_file={str(labels)!r})
test_cfg = dict(type="TestLoop")
"""
    theirs = jobs.test(write(tmp_path / "stock.py", text), trained, tmp_path / "test")
    ours = jobs.test(trained, work_dir=tmp_path / "test", protocols="coco")
    assert theirs["coco/bbox_mAP_50"] == pytest.approx(ours["coco/AP50"], abs=0.002) and ours["coco/AP50"] > 0.1


def test_a_stock_schedule_is_stretched_to_the_epochs():
    cfg = load_config("mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py", epochs=36)
    assert [(each.end, each.get("milestones")) for each in cfg.param_scheduler] == [(500, None), (36, [24, 33])]


@MODELS.register_module(force=True)
class IdleGateHead(SharedHeadModule):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.gate = nn.Parameter(torch.ones(1))


def test_a_parameter_without_a_gradient_stops_the_run_unless_allowed(scenes, tmp_path):
    idle = {"model.bbox_head.head_module.type": "IdleGateHead"}
    with pytest.raises(AerodetError, match=r"no gradient to bbox_head\.head_module\.gate, "):
        spied(scenes, tmp_path, **idle)
    assert len(spied(scenes, tmp_path, epochs=1, find_unused_parameters=True, **idle)[1]) == 4


@HOOKS.register_module(force=True)
class Overflow(Hook):
    """Makes the first convolution overflow in the batches `at`, and notes the state after each batch."""

    priority = "LOWEST"

    def __init__(self, at):
        self.at, self.states = at, []

    def before_train(self, runner):
        def overflow(module, inputs, output):
            return output * math.inf if module.training and runner.iter in self.at else output

        runner.model.backbone.stem.conv.register_forward_hook(overflow)

    def after_train_iter(self, runner, *args, **kwargs):
        state = runner.model.state_dict()
        self.states.append({key: value.clone() for key, value in state.items() if value.is_floating_point()})


@pytest.mark.parametrize("amp", [False, "float16"])
def test_a_batch_that_overflows_leaves_no_trace(scenes, tmp_path, amp):
    options = {"optim_wrapper.amp": amp, "default_hooks.overflow": dict(type="Overflow", at=[2])}
    if amp:
        options["optim_wrapper.loss_scale"] = dict(init_scale=4.0)
    runner, _ = spied(scenes, tmp_path, epochs=1, **options)
    states = next(hook for hook in runner.hooks if isinstance(hook, Overflow)).states
    assert_close(states[2], states[1], rtol=0, atol=0)
    assert not torch.equal(states[3]["backbone.stem.conv.weight"], states[2]["backbone.stem.conv.weight"])
    saved = read_checkpoint(tmp_path / "last.pth")
    assert all(
        tensor.isfinite().all() for key in ("state_dict", "ema_state_dict") for tensor in saved[key].values()
    )
    assert runner.optim_wrapper.optimizer.defaults["fused"]
    if amp:
        assert saved["optimizer"]["loss_scaler"]["scale"] == 2


def test_a_loss_that_stays_nan_stops_the_run(scenes, tmp_path):
    with pytest.raises(AerodetError, match="loss has been nan for 10 batches"):
        spied(scenes, tmp_path, epochs=9, **{"default_hooks.overflow": dict(type="Overflow", at=list(range(99)))})


def test_the_first_statistics_are_plain_means_at_a_constant_momentum(scenes, tmp_path):
    seen = []

    @HOOKS.register_module(force=True)
    class NoteStatistics(Hook):
        def before_train(self, runner):
            def note(module, inputs, output):
                if module.training:
                    seen.append((output.mean((0, 2, 3)).detach(), output.var((0, 2, 3)).detach()))

            runner.model.backbone.stem.conv.register_forward_hook(note)

    runner, _ = spied(scenes, tmp_path, **{"default_hooks.note": dict(type="NoteStatistics")})
    norm = runner.model.backbone.stem.bn
    means, variances = (torch.stack(column).mean(0) for column in zip(*seen))
    assert_close((norm.running_mean, norm.running_var), (means, variances), rtol=1e-3, atol=1e-5)
    assert norm.momentum == 0.03 and len(seen) == 8


def test_fifty_compiled_steps_compile_once(scenes, tmp_path):
    graphs = []

    def count(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch._dynamo.reset()
    torch._dynamo.register_backend(count, name="counting")
    config = tiny_config(tmp_path, "val_cfg = val_dataloader = val_evaluator = None")
    _, steps = spied(scenes, tmp_path / "run", config=config, epochs=13, compile=dict(backend="counting"))
    assert len(steps) == 52 and len(graphs) == 2  # the backbone with the neck, and the head
