import hashlib
import os
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from mmengine.device import utils as mmengine_device
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope

from aerodet.datasets.synthetic import write_scenes
from aerodet.engine.jobs import train
from aerodet.inference import export
from helpers import TINY

HAS_CUDA = torch.cuda.is_available()
VISIBLE_GPUS = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(torch.cuda.device_count()))))


def pytest_configure():
    """Only a test that names a device uses one other than the CPU, here and in any process that it starts."""
    if HAS_CUDA:
        torch.cuda.init()  # this process keeps its GPUs; only later ones lose sight of them
    os.environ["AERODET_DEVICE"] = "cpu"


def pytest_runtest_setup(item):
    uses_gpu = item.get_closest_marker("gpu") is not None
    if uses_gpu and not HAS_CUDA:
        pytest.skip("needs a CUDA device")
    os.environ["CUDA_VISIBLE_DEVICES"] = VISIBLE_GPUS if uses_gpu else "-1"
    mmengine_device.DEVICE = "cpu"  # what a stock runner uses


@pytest.fixture(autouse=True)
def _seed_and_scope():
    torch.manual_seed(0)
    init_default_scope("mmyolo")
    # The current logger would be an earlier run's, whose file a library's own set-up of logging may have closed.
    MMLogger.get_instance("tests")
    MMLogger._instance_dict.move_to_end("tests")


@pytest.fixture(scope="session", autouse=True)
def _capture_each_network_once():
    """Capturing a graph is most of an export's time, and many tests export the same weights."""
    capture, graphs = export.onnx_graph, {}

    def remembering(model):
        weights = b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values())
        key = (repr(model), hashlib.sha256(weights).digest())
        if key not in graphs:
            graphs[key] = capture(model)
        return graphs[key]

    with patch.object(export, "onnx_graph", remembering):
        yield


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("AERODET_TEST_DATA"):
        pytest.skip("set AERODET_TEST_DATA to the folder with real VisDrone files and reference scores")
    return Path(os.environ["AERODET_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """8 training and 5 validation scenes. Tests must not change them."""
    root = tmp_path_factory.mktemp("scenes")
    write_scenes(root, train=8, val=5, width=96, height=64)
    return root


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The last checkpoint of a short run on `scenes`, in float32 so that it is alike on every CPU."""
    folder = tmp_path_factory.mktemp("trained")
    train("ptcdet_n_demo", folder, data_root=scenes, epochs=40, **TINY, **{"optim_wrapper.amp": False})
    return folder / "last.pth"
