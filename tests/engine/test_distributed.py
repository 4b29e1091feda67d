import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

from aerodet.engine import jobs
from aerodet.spec.config import shipped_configs
from helpers import ROOT, TINY, TINY_FLAGS, launch_env, model_of, run, write

SAVE_EACH_RANK = """
import torch
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

@HOOKS.register_module()
class SaveEachRank(Hook):
    def before_train(self, runner):
        self.boxes, self.stem = [], runner.network.backbone.stem.conv.weight.clone()

    def before_train_iter(self, runner, batch_idx, data_batch):
        self.boxes.append(len(data_batch["data_samples"]["bboxes_labels"]))

    def after_train(self, runner):
        state = dict(weights=runner.network.state_dict(), boxes=self.boxes, stem=self.stem)
        state["cached"] = int((runner.train_dataloader.dataset.cache(96).stamps != 0).sum())
        torch.save(state, f"{runner.work_dir}/rank{runner.rank}.pt")
"""


@pytest.mark.parametrize("config", [name for name in shipped_configs() if name.endswith("_demo")])
def test_ranks_end_equal_with_frozen_stages_and_a_rank_without_boxes(config, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    for label in sorted((data / "train/annotations").iterdir())[1::2]:
        label.write_text("")
    write(tmp_path / "rank_hook.py", SAVE_EACH_RANK)
    mine = f"""
_base_ = {str(shipped_configs()[config])!r}
custom_imports = dict(imports=["aerodet", "rank_hook"])
default_hooks = dict(ranks=dict(type="SaveEachRank"))
model = dict(backbone=dict(frozen_stages=1))
train_dataloader = dict(sampler=dict(shuffle=False))
train_cfg = dict(schedule=dict(close_mosaic_max_share=1, nominal_batch=8, min_updates=1))
"""
    args = [write(tmp_path / "mine.py", mine), 2, "--data", data, "--epochs", 3, "--minutes", 9, *TINY_FLAGS]
    (tmp_path / "work_dirs/mine").mkdir(parents=True)  # as a run that failed at its start leaves it
    run(ROOT / "tools/dist_train.sh", *args, env=launch_env(), cwd=tmp_path)
    first, second = (torch.load(tmp_path / f"work_dirs/mine/rank{rank}.pt") for rank in (0, 1))
    # Each rank decoded four. Some builds of Python lack the call by which ranks share them.
    assert first["cached"] == second["cached"] == (8 if hasattr(os, "memfd_create") else 4)
    assert min(first["boxes"]) > 0 and second["boxes"] == [0] * 6
    assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    assert torch.equal(first["weights"]["backbone.stem.conv.weight"], first["stem"])
    bias = "bbox_head.head_module.cls_preds.0.2.bias"
    assert not torch.equal(first["weights"][bias], model_of(config).state_dict()[bias])


def test_two_nodes_score_five_images_as_one_process_does(trained, scenes, tmp_path):
    expected, env = jobs.test("ptcdet_n_demo", trained, tmp_path / "one", **TINY), launch_env()

    def node(rank):
        (folder := tmp_path / f"node{rank}").mkdir()  # they share no folder
        variables = dict(env, NNODES="2", NODE_RANK=str(rank), MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS="1")
        run(ROOT / "tools/dist_test.sh", "ptcdet_n_demo", trained, 1, *TINY_FLAGS, env=variables, cwd=folder)

    with ThreadPoolExecutor() as pool:
        list(pool.map(node, (0, 1)))
    (scores,) = tmp_path.glob("node*/**/scores.json")
    assert expected["visdrone/AP50"] > 0 and json.loads(scores.read_text()) == pytest.approx(expected, abs=1e-6)
