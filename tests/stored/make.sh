#!/usr/bin/env bash
# make.sh FOLDER: with a release of aerodet on the path, writes what users store with it, at a tiny size.
# Each release's FOLDER is zipped beside this script, and tests/test_stored.py opens them all.
set -euo pipefail
mkdir "$1" && cd "$1"
python - <<'PYTHON'
from pathlib import Path

from aerodet.datasets.synthetic import write_scenes

write_scenes(Path("scenes"), train=10, val=4, width=96, height=64)
PYTHON
cat >tiny.py <<'PYTHON'
_base_ = "aerodet::aerodet/aerodet_n_visdrone.py"

__widths = [32, 64, 64]
model = dict(
    backbone=dict(widths=[32, *__widths], depths=[1, 1, 1]),
    neck=dict(in_channels=__widths, out_channels=__widths),
    bbox_head=dict(head_module=dict(in_channels=__widths)),
)
image_size = 96
train_dataloader = dict(num_workers=0)
val_dataloader = test_dataloader = dict(num_workers=0)
PYTHON
cat >study.py <<'PYTHON'
_base_ = "tiny.py"

rows = dict(plain={}, slower={"optim_wrapper.optimizer.lr": 0.003})
PYTHON
python -m aerodet train tiny.py --data scenes/train --work-dir run --epochs 24 --batch 4 \
  --cfg-options train_dataloader.sampler.repeats=4 default_hooks.checkpoint.interval=23
python -m aerodet export run/last.pth --format onnx --out model.onnx
python -m aerodet sweep study.py --data scenes --out sweep --epochs 24
rm -r run/{2*/,*.png,*.pdf} sweep/{*.png,*.pdf} sweep/*/seed0/{2*/,test/,*.png,*.pdf,*.pth,*.log}
