"""A checkpoint as an ONNX or OpenVINO model, checked against PyTorch before it is saved."""

import io
import logging
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.datasets.layout import discover
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Split, evenly_spread, raise_errors
from aerodet.datasets.splits import read_split
from aerodet.datasets.synthetic import draw_scene
from aerodet.errors import AerodetError
from aerodet.evaluation.scoring import score
from aerodet.extras import require
from aerodet.inference.checkpoint_runtime import load_checkpoint
from aerodet.inference.evaluate import detect_split, read_test_split
from aerodet.inference.loading import load_runtime
from aerodet.inference.merged import merged_runtime
from aerodet.inference.onnx_graph import FLOAT_PREFIX, onnx_graph
from aerodet.inference.predictor import Predictor
from aerodet.inference.runtimes import Runtime
from aerodet.inference.torch_runtime import own_prediction, own_preprocessing
from aerodet.media.images import network_input
from aerodet.media.pixels import PixelRules
from aerodet.spec.merge import Merge
from aerodet.spec.model import METADATA_KEY

BOX_TOLERANCE, SCORE_TOLERANCE, INT8_AP50_TOLERANCE = 0.05, 1e-3, 0.01
CALIBRATION_IMAGES, CHECK_IMAGES = 100, 200


def _check_outputs(reference: Runtime, exported: Runtime) -> str:
    """A wrong graph moves many points. A barely trained network blows rounding errors up at a few."""
    rng, differences = np.random.default_rng(0), []
    for count, width, height in ((1, 320, 192), (2, 160, 224)):
        images = np.stack([draw_scene(rng, width, height)[0] for _ in range(count)])
        for expected, got in zip(reference(images, -1), exported(images, -1), strict=True):
            differences.append(np.column_stack([np.abs(a - b).max(1) for a, b in zip(expected, got)]))
    most, worst = np.quantile(np.concatenate(differences), (0.99, 1), axis=0)
    found = f"boxes differ from PyTorch's by up to {worst[0]:.1g} px, and scores by {worst[1]:.1g}"
    if not (np.maximum(most, worst / 100) <= (BOX_TOLERANCE, SCORE_TOLERANCE)).all():
        raise AerodetError(f"the export is wrong and was not saved: {found}")
    return found


def _spread(split: Split, count: int) -> Split:
    chosen = evenly_spread(len(split.records), count)
    return Split(split.source, split.classes, [split.records[index] for index in chosen])


def _check_accuracy(reference: Runtime, exported: Runtime, split: Split, protocol: str) -> str:
    info, figures = reference.info, []
    for runtime in (reference, exported):
        detections = detect_split(Predictor(runtime, info.for_scoring, scale_tiles=False), split)
        figures.append(score(protocol, split.records, detections, split.classes).overall["AP50"])
    found = f"AP50 ({protocol}, {len(split.records)} images) is {figures[1]:.4f}, and PyTorch's {figures[0]:.4f}"
    if not figures[1] >= figures[0] - INT8_AP50_TOLERANCE:
        raise AerodetError(f"INT8 loses too much, so it was not saved: {found}. Export without --int8.")
    return found


def _calibration_images(reference: Runtime, data: Path, format: str | None) -> list[np.ndarray]:
    layout, info = discover(data, format), reference.info
    if info.size is None:
        raise AerodetError("--int8 calibrates at the model's image size, which its config does not tell")
    images: list[np.ndarray] = []
    split = (
        read_split(layout, "train")
        if layout.pool or "train" in layout.readers
        else layout.readers[layout.splits[0]]()
    )
    raise_errors(split.problems)
    for record in _spread(split, CALIBRATION_IMAGES).records:
        image = read_record_image(replace(record, pixel_rules=PixelRules(info.pixel_range, info.bands)))
        if info.tile and len(images) % 4:  # it will mostly see tiles
            top, left = (max(side - info.tile, 0) // 2 for side in image.shape[:2])
            image = image[top : top + info.tile, left : left + info.tile]
        images.append(network_input(image, info.size)[0][None])
    return images


def _quantise(model: Any, images: list[np.ndarray], wrap: Callable[[np.ndarray], Any]) -> Any:
    """The network's layers go to INT8. Normalising the input and decoding the boxes stay in float."""
    nncf = require("nncf", "int8")
    nncf.set_log_level(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ignored = nncf.IgnoredScope(patterns=[f"^{FLOAT_PREFIX}.*"], validate=False)
        dataset = nncf.Dataset(images, wrap)
        return nncf.quantize(
            model, dataset, preset=nncf.QuantizationPreset.MIXED, subset_size=len(images), ignored_scope=ignored
        )


def _with_merged_scores(graph: bytes, groups: list[list[int]]) -> bytes:
    """The graph with an output for each of `groups`, which is the best score of the classes in it."""
    onnx = require("onnx", "onnx")
    model, width = onnx.load_from_string(graph), max(map(len, groups))
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = ["unmerged_scores" if name == "scores" else name for name in names]
    constants = dict(merge_members=[np.resize(members, width) for members in groups], merge_axes=[3])
    for name, values in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.int64), name))
    node = onnx.helper.make_node
    gather = node(
        "Gather", ["unmerged_scores", "merge_members"], ["member_scores"], f"{FLOAT_PREFIX}members", axis=2
    )
    best = node("ReduceMax", ["member_scores", "merge_axes"], ["scores"], f"{FLOAT_PREFIX}merge", keepdims=0)
    model.graph.node.extend([gather, best])
    model.graph.output[1].type.tensor_type.shape.dim[2].dim_value = len(groups)
    return model.SerializeToString()


def _save_onnx(graph: bytes, metadata: str, images: list[np.ndarray], path: Path) -> None:
    onnx = require("onnx", "onnx")
    model = onnx.load_from_string(graph)
    model = _quantise(model, images, lambda image: {"images": image}) if images else model
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata})
    onnx.checker.check_model(model)
    onnx.save(model, path)


def _save_openvino(graph: bytes, metadata: str, images: list[np.ndarray], path: Path) -> None:
    openvino = require("openvino", "openvino")
    model = openvino.convert_model(io.BytesIO(graph))  # unlike reading it, this fuses SiLU before quantising
    model = _quantise(model, images, lambda image: image) if images else model
    model.set_rt_info(metadata, METADATA_KEY)
    openvino.save_model(model, path, compress_to_fp16=False)


_FORMATS = {"onnx": ("onnxruntime", ".onnx", _save_onnx), "openvino": ("openvino", ".xml", _save_openvino)}


def export(
    checkpoint: Path,
    format: str,
    out: Path,
    int8_data: Path | None = None,
    config: str | None = None,
    data_format: str | None = None,
    merge: Merge | None = None,
) -> str:
    """Save `checkpoint` at `out`, as "onnx" or "openvino", and return what the check against PyTorch found.

    Args:
        int8_data: Quantise, calibrating on the training images of this folder, whose labels are of `data_format`.
        config, merge: As `open_model` takes them.
    """
    library, suffix, save = _FORMATS[format]
    if format == "openvino" and not out.suffix:
        out = out / "model.xml"
    if out.suffix != suffix:
        raise AerodetError(f"{out}: an {format} model's name must end in {suffix}")
    for module in ("onnx", "onnxscript", library):
        require(module, format)
    if int8_data:
        require("nncf", "int8")
    network, images = load_checkpoint(checkpoint, config, "cpu"), []
    if own := own_prediction(network.model):
        raise AerodetError(
            f"{checkpoint}: cannot be exported, because {own} makes its detections. An export holds the points of "
            "a YOLOv8 head, which plain NMS follows."
        )
    if own := own_preprocessing(network.model):
        raise AerodetError(f"{checkpoint}: cannot be exported, because {own} prepares its images")
    merged = merged_runtime(network, merge) if merge else None
    reference: Runtime = merged or network
    if int8_data:
        split, protocols = read_test_split(reference.info, int8_data, None, data_format)
        images = _calibration_images(reference, int8_data, data_format)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export.") as scratch:
        graph = onnx_graph(network.model)
        save(
            _with_merged_scores(graph, merged.groups) if merged else graph,
            reference.info.to_json(),
            images,
            Path(scratch, out.name),
        )
        exported = load_runtime(Path(scratch, out.name), device="cpu")
        if int8_data:
            found = _check_accuracy(reference, exported, _spread(split, CHECK_IMAGES), protocols[0])
        else:
            found = _check_outputs(reference, exported)
        del exported
        for file in sorted(Path(scratch).iterdir()):  # the weights before the file that names them
            file.replace(out.parent / file.name)
    return f"Saved {out}: {found}"
