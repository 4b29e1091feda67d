import sys

import pytest
import torch
from mmcv.ops import nms, roi_align
from mmcv.utils.ext_loader import check_ops_exist
from mmengine.config import Config
from mmengine.utils.dl_utils import mmcv_full_available

from aerodet.compat.mmcv_ext import has_compiled_mmcv
from helpers import python, run, write


@pytest.mark.parametrize(
    "imports",
    [
        "import aerodet; from mmyolo.registry import *",
        "from mmyolo.registry import *; import aerodet",
    ],
)
def test_importing_aerodet_registers_everything(imports):
    looks = (
        "HOOKS.get('ProgressHook'), MODELS.get('MFEA'), DATASETS.get('AerialDataset'), MODELS.get('YOLOv8Head')"
    )
    assert python(f"{imports}; print(*(part.__name__ for part in ({looks})))").split()[-4:] == [
        *("ProgressHook", "MFEA", "AerialDataset", "YOLOv8Head")
    ]


def test_help_does_not_import_torch():
    code = "import sys, aerodet.cli\ntry: aerodet.cli.main(['--help'])\nfinally: print('torch' in sys.modules)"
    assert python(code).split()[-1] == "False"


def test_the_ops_are_found_on_any_python():
    assert mmcv_full_available() and check_ops_exist()


def test_mmcvs_nms_works():
    boxes, scores = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2], [9, 9, 12, 12]]), torch.tensor([0.5, 0.9, 0.7])
    assert nms(boxes, scores, 0.4)[1].tolist() == [1, 2, 0]
    assert nms(boxes, scores, 0.4, offset=1)[1].tolist() == [1, 2]


@pytest.mark.skipif(has_compiled_mmcv(), reason="compiled MMCV has every op")
def test_a_missing_op_says_how_to_get_it():
    with pytest.raises(RuntimeError, match=r"'roi_align_forward' needs compiled MMCV.*conda-forge"):
        roi_align(torch.zeros(1, 1, 4, 4), torch.zeros(1, 5), 2)


def test_configs_inherit_across_packages(tmp_path):
    stock = write(tmp_path / "a.py", "_base_ = 'mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py'")
    ours = write(tmp_path / "b.py", "_base_ = 'aerodet::ptcdet/ptcdet_s_visdrone.py'")
    assert Config.fromfile(str(stock)).model.bbox_head.head_module.num_classes == 80
    assert Config.fromfile(str(ours)).model.neck.type == "ESFD"


def test_a_process_that_has_made_an_optimizer_ends_without_a_word():
    code = "import aerodet.console, torch; torch.optim.SGD([torch.zeros(1)], 0.1); import torch._dynamo"
    assert run(sys.executable, "-W", "ignore", "-c", code).stderr == ""
