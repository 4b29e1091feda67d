import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.util import find_spec

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner
from torch.testing import assert_close

from aerodet import AerodetError
from aerodet.weights.checkpoint import read_checkpoint
from aerodet.weights.pretrained import load_pretrained
from helpers import TINY_FLAGS, cli, model_of, python, randomise_norms

SAVE_WITH_ULTRALYTICS = """
import torch
from ultralytics import YOLO
torch.manual_seed(0)
images = torch.rand(2, 3, 64, 96)
for name in ("yolov8n", "yolov8n-p2", "yolo11n"):
    yolo = YOLO(name + ".yaml")
    for norm in yolo.model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.running_var.uniform_(0.1, 0.3)
            norm.bias.data.uniform_(-0.3, 0.3)
    yolo.ckpt = {}
    yolo.save(name + ".pt")
    with torch.no_grad():
        torch.save((images, yolo.model.half().float().eval()(images)[0]), name + ".expected")
"""
EIGHTY = [f"class{index}" for index in range(80)]


@pytest.fixture(scope="module")
def ultralytics_files(tmp_path_factory):
    if not find_spec("ultralytics"):
        pytest.skip("needs ultralytics to write the files")
    folder = tmp_path_factory.mktemp("ultralytics")
    python(SAVE_WITH_ULTRALYTICS, cwd=folder, env={"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(folder)})
    return folder


@pytest.fixture(scope="module")
def mmyolo_file(tmp_path_factory):
    """A stock YOLOv8n for 80 classes, and the file that MMEngine's own runner saves from it."""
    folder = tmp_path_factory.mktemp("mmyolo")
    (folder / "stock.py").write_text("_base_ = 'mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py'")

    class Images(list):
        metainfo = dict(classes=("person", "bicycle", "car", *EIGHTY[3:]))

    runner = Runner(
        Config.fromfile(str(folder / "stock.py")).model,
        str(folder),
        train_dataloader=torch.utils.data.DataLoader(Images([0])),
        train_cfg=dict(by_epoch=True, max_epochs=1),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.1)),
        default_scope="mmyolo",
        log_level="ERROR",
    )
    runner.model.init_weights()
    randomise_norms(runner.model)
    runner.message_hub.update_scalar("train/loss", 1.0)
    runner.save_checkpoint(str(folder), "stock.pth", save_optimizer=False, save_param_scheduler=False)
    return runner.model.eval(), folder / "stock.pth"


@pytest.mark.parametrize(
    ("name", "config"), [("yolov8n", "yolov8_n_visdrone"), ("yolov8n-p2", "yolov8_n_p2_visdrone")]
)
@torch.no_grad()
def test_an_ultralytics_model_gives_its_sources_outputs(ultralytics_files, name, config):
    model = model_of(config, classes=EIGHTY).eval()
    transfer = load_pretrained(model, ultralytics_files / f"{name}.pt", EIGHTY)
    assert transfer.share == 1 and not transfer.fresh and not transfer.unused
    images, expected = torch.load(ultralytics_files / f"{name}.expected")
    boxes, scores = model.bbox_head.dense(model.extract_feat(images))
    got = torch.cat([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2], scores], -1)
    assert not torch.allclose(expected[0], expected[1], rtol=1e-2)
    assert_close(got.mT, expected, atol=1e-6, rtol=2e-3)


def test_reading_it_does_not_import_ultralytics(ultralytics_files):
    code = "import sys\nsys.modules['ultralytics'] = None\nfrom aerodet.weights.checkpoint import *\n"
    assert (
        python(f"{code}print(len(class_names(read_checkpoint('yolov8n.pt'))))", cwd=ultralytics_files).strip()
        == "80"
    )


def test_files_that_do_not_fit_are_refused(ultralytics_files):
    with pytest.raises(AerodetError, match=r"yolo11n\.pt: .* not an unfused YOLOv8"):
        load_pretrained(model_of("cpdd_n_visdrone"), ultralytics_files / "yolo11n.pt")
    with pytest.raises(AerodetError, match=r"yolov8n\.pt: only \d+% of its weights fit"):
        load_pretrained(model_of("cpdd_s_visdrone"), ultralytics_files / "yolov8n.pt")


@torch.no_grad()
def test_an_mmyolo_model_gives_its_sources_outputs(mmyolo_file):
    stock, path = mmyolo_file
    model, images = model_of("yolov8_n_visdrone", classes=EIGHTY).eval(), torch.rand(2, 3, 64, 96)
    load_pretrained(model, path)
    assert_close(model(images), stock(images), atol=1e-4, rtol=1e-4)


def test_layers_keep_their_roles_when_p2_is_added(mmyolo_file):
    stock, path = mmyolo_file
    model = model_of("cpdd_n_visdrone")
    transfer = load_pretrained(model, path)
    ours, theirs = dict(model.named_modules()), dict(stock.named_modules())
    for here, there in {
        "backbone.stage2.1.final_conv": "backbone.stage2.1.final_conv",
        "backbone.stage3.1.blocks.0.conv2": "backbone.stage3.1.blocks.0.conv2",
        "neck.top_down_layers.1": "neck.top_down_layers.1",
        "neck.downsample_layers.1": "neck.downsample_layers.0",
        "neck.bottom_up_layers.2": "neck.bottom_up_layers.1",
        "bbox_head.head_module.reg_preds.1": "bbox_head.head_module.reg_preds.0",
    }.items():
        assert_close(ours[here].state_dict(), theirs[there].state_dict(), check_stride=False)
    fresh = transfer.describe("file").splitlines()[1]
    for name in (
        "stage1.1.attention,",
        "stage3.1.blocks.0.conv1,",
        "top_down_layers.2,",
        "head_module.reg_preds.0,",
    ):
        assert name in fresh
    assert (ours["bbox_head.head_module.reg_preds.2.0.bn"].running_var == 1).all()  # its convolution does not fit


def test_class_outputs_are_taken_by_name(trained):
    source, key = read_checkpoint(trained)["state_dict"], "bbox_head.head_module.cls_preds.1.2.weight"
    model = model_of("ptcdet_n_visdrone", classes=("truck", "bus", "car"))
    bus = model.state_dict()[key][1].clone()
    assert load_pretrained(model, trained, ("truck", "bus", "car")).classes == ["truck", "car"]
    assert torch.equal(model.state_dict()[key], torch.stack([source[key][2], bus, source[key][1]]))


def test_training_downloads_once_and_says_what_to_do_offline(mmyolo_file, scenes, tmp_path, capsys, monkeypatch):
    stock, path = mmyolo_file
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    name = f"stock-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.pth"
    for served in (name, "stock-0badc0de.pth"):
        (tmp_path / served).write_bytes(path.read_bytes())
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def start(run, file):
        flags = [
            "--data",
            scenes,
            "--work-dir",
            tmp_path / run,
            "--epochs",
            1,
            *TINY_FLAGS,
            "model.backbone.frozen_stages=0",
        ]
        return cli(
            "train", "cpdd_n_visdrone", "--weights", f"http://127.0.0.1:{server.server_port}/{file}", *flags
        )

    assert start("a", name) == 0 and "start fresh: backbone.stage1.1.attention" in capsys.readouterr().out
    saved = read_checkpoint(tmp_path / "a/last.pth")["state_dict"]["backbone.stem.conv.weight"]
    assert torch.equal(saved, stock.backbone.stem.conv.weight)
    assert start("b", "stock-0badc0de.pth") == 1 and "checksum is wrong" in capsys.readouterr().err
    server.shutdown()
    server.server_close()
    assert start("c", name) == 0
    assert (
        start("d", "other.pth") == 1
        and "--weights FILE, or train from scratch with --weights none" in capsys.readouterr().err
    )
