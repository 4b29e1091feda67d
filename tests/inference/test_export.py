import json
import sys

import numpy as np
import pytest
import torch

from aerodet import AerodetError, Detector
from aerodet.engine.jobs import train
from aerodet.extras import require
from aerodet.inference import export
from aerodet.inference.evaluate import read_test_split
from aerodet.inference.loading import load_runtime
from aerodet.inference.onnx_graph import FLOAT_PREFIX
from aerodet.inference.torch_runtime import TorchRuntime
from aerodet.models import SharedHeadModule
from aerodet.spec.model import ModelSpec
from aerodet.weights.checkpoint import read_checkpoint, write_checkpoint
from helpers import ROOT, TINY, cli, model_of, python, randomise_norms, write

NAMES = {"onnx": "model.onnx", "openvino": "model.xml"}


@pytest.fixture(scope="module", autouse=True)
def _extras():
    try:
        for module in ("onnx", "onnxscript", "onnxruntime", "openvino", "nncf"):
            require(module, "onnx,openvino,int8")
    except AerodetError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module", params=NAMES)
def exported(request, trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / NAMES[request.param]
    assert cli("export", trained, "--format", request.param, "--out", path) == 0
    return path


def test_an_export_detects_as_the_checkpoint_does(exported, trained, scenes):
    images = sorted((scenes / "val/images").iterdir())
    detector = Detector(exported, conf=0.1)
    repeats = [detector(images[0]).boxes for _ in range(20)]  # OpenVINO rebuilds for a frequent shape
    assert repeats[-1] == pytest.approx(repeats[0], abs=0.01)
    for options in (dict(), dict(tile=64)):
        results = [Detector(model, conf=0.1, **options)(images) for model in (exported, trained)]
        assert sum(len(result.names) for result in results[1]) > 5
        for got, expected in zip(*results):
            assert got.names == expected.names and got.boxes == pytest.approx(expected.boxes, abs=0.01)


def test_it_scores_the_same_without_torch_or_openmmlab(exported, trained, scenes, tmp_path):
    test = ["test", str(exported), "--data", str(scenes), "--work-dir", str(tmp_path)]
    detect = ["detect", str(exported), str(scenes / "val/images"), "--out", str(tmp_path / "out")]
    block = "sys.modules.update(dict.fromkeys(['torch', 'mmengine', 'mmcv', 'mmdet', 'mmyolo']))"
    python(f"import sys; {block}; from aerodet.cli import main; sys.exit(main({test}) or main({detect}))")
    assert cli("test", "ptcdet_n_demo", *test[1:-1], tmp_path / "a/b", "--cfg-options", "image_size=96") == 0
    expected, files = json.loads((trained.parent / "scores.json").read_text()), list(tmp_path.rglob("scores.json"))
    assert [json.loads(file.read_text()) for file in files] == [pytest.approx(expected, abs=1e-3)] * 2


def test_merged_classes_are_in_the_graph(trained, scenes, tmp_path):
    assert cli("export", trained, "--format", "onnx", "--out", tmp_path / "a.onnx", "--merge", "v=truck,car") == 0
    images = np.random.default_rng(0).integers(0, 255, (2, 64, 96, 3), np.uint8)
    merged = load_runtime(tmp_path / "a.onnx")
    for (_, scores), (_, joined) in zip(load_runtime(trained)(images, -1), merged(images, -1), strict=True):
        np.testing.assert_allclose(joined, np.column_stack([scores[:, 1:].max(1), scores[:, 0]]), atol=1e-3)
    assert merged.info.classes == ["v", "pedestrian"]


def test_cpdd_exports_in_standard_operators(scenes, tmp_path):
    train("cpdd_n_demo", tmp_path, data_root=scenes, epochs=2, **TINY)
    checkpoint = read_checkpoint(tmp_path / "last.pth")
    for name, tensor in checkpoint["state_dict"].items():
        if "spatial_conv_offset" in name:
            tensor.normal_(0, 0.1)
    write_checkpoint(tmp_path / "bent.pth", checkpoint)
    assert cli("export", tmp_path / "bent.pth", "--format", "onnx", "--out", tmp_path / "a.onnx") == 0
    model = require("onnx", "onnx").load(tmp_path / "a.onnx")
    assert {node.domain for node in model.graph.node} == {""} and "GridSample" in {
        n.op_type for n in model.graph.node
    }
    assert json.loads(model.metadata_props[0].value)["classes"] == ["pedestrian", "car", "truck"]
    content = (tmp_path / "a.onnx").read_bytes()
    assert str(scenes).encode() not in content and str(ROOT).encode() not in content
    assert [node.op_type for node in model.graph.node if "images" in node.input] == ["Cast"]  # as TensorRT needs
    assert [side.dim_param for side in model.graph.input[0].type.tensor_type.shape.dim[:3]] == [
        "batch",
        "height",
        "width",
    ]
    in_float = {node.op_type for node in model.graph.node if node.name.startswith(FLOAT_PREFIX)}
    assert {"Div", "Softmax", "MatMul"} <= in_float and not {"Conv", "GridSample"} & in_float


@torch.no_grad()
def test_an_overridden_head_is_exported_through_its_forward_or_refused(tmp_path, monkeypatch):
    options = {"model.backbone.depths": [1, 1, 1], "model.neck.num_csp_blocks": 1}
    model = randomise_norms(model_of("aerodet_n_visdrone", **options)).eval()
    runtime, images = TorchRuntime(model, ModelSpec(list("abcdefghij"))), np.full((1, 64, 96, 3), 99, np.uint8)
    before = runtime(images, -1)[0][1]
    monkeypatch.setattr(export, "load_checkpoint", lambda *args, **kwargs: runtime)

    class Shy(SharedHeadModule):
        def forward_single(self, *args):
            logits, distances = super().forward_single(*args)
            return logits - 1, distances

    model.bbox_head.head_module.__class__ = Shy
    export.export(tmp_path / "a.pth", "onnx", tmp_path / "a.onnx")
    after = load_runtime(tmp_path / "a.onnx")(images, -1)[0][1]
    assert np.log(after / (1 - after)) == pytest.approx(np.log(before / (1 - before)) - 1, abs=0.02)
    model.bbox_head.predict_by_feat = None
    with pytest.raises(AerodetError, match=r"SparseYOLOv8Head\.predict_by_feat makes its detections"):
        export.export(tmp_path / "a.pth", "onnx", tmp_path / "b.onnx")


def test_a_mismatch_fails_and_keeps_the_old_file(trained, tmp_path, monkeypatch):
    def with_swapped_colours(model, right=export.onnx_graph):
        onnx = require("onnx", "onnx")
        graph = onnx.load_from_string(right(model))
        first = next(node for node in graph.graph.node if node.op_type == "Conv")
        kernel = next(each for each in graph.graph.initializer if each.name == first.input[1])
        kernel.raw_data = onnx.numpy_helper.to_array(kernel)[:, ::-1].tobytes()
        return graph.SerializeToString()

    monkeypatch.setattr(export, "onnx_graph", with_swapped_colours)
    old = write(tmp_path / "a.onnx", "old")
    with pytest.raises(AerodetError, match="the export is wrong"):
        export.export(trained, "onnx", old)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_int8_is_smaller_and_scores_alike(exported, trained, scenes, tmp_path, monkeypatch, capsys):
    # One of these few objects moves AP50 by more than the usual tolerance.
    monkeypatch.setattr(export, "INT8_AP50_TOLERANCE", 0.15)
    format = {name: format for format, name in NAMES.items()}[exported.name]
    assert (
        cli("export", trained, "--format", format, "--int8", "--data", scenes, "--out", tmp_path / exported.name)
        == 0
    )
    small, large = (
        sum(path.stat().st_size for path in folder.iterdir()) for folder in (tmp_path, exported.parent)
    )
    assert small < 0.6 * large and "and PyTorch's 0." in capsys.readouterr().out


def test_an_int8_model_that_loses_accuracy_is_refused(trained, scenes):
    reference = load_runtime(trained)

    class Shifted:
        info, pixels_per_batch = reference.info, 1

        def __call__(self, images, conf):
            return [(boxes + 3, scores) for boxes, scores in reference(images, conf)]

    split = read_test_split(reference.info, scenes, None, None)[0]
    with pytest.raises(AerodetError, match="INT8 loses too much"):
        export._check_accuracy(reference, Shifted(), split, "visdrone")


def test_a_missing_runtime_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(AerodetError, match=r"pip install '\.\[onnx\]'"):
        Detector(write(tmp_path / "a.onnx", "x"))


@pytest.mark.parametrize("name", NAMES.values())
def test_a_broken_file_is_named(tmp_path, name):
    with pytest.raises(AerodetError, match=f"{name}: not an O"):
        Detector(write(tmp_path / name, "x"))
