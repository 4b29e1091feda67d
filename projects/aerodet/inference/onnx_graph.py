"""A detector as an ONNX graph, by PyTorch's `torch.export`-based exporter."""

import ast
import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from aerodet.errors import AerodetError
from aerodet.extras import require
from aerodet.inference.torch_runtime import normalise
from aerodet.media.images import SIZE_DIVISOR
from aerodet.models.heads.points import all_points
from aerodet.ops.capture import exporting

OPSET = 18
FLOAT_PREFIX = "float/"  # of the nodes that normalise the input and decode the boxes, which INT8 must leave alone
_HEAD = ("model.bbox_head", "model.bbox_head.head_module")
_LARGEST_FOLDED = 1 << 26  # values in a constant. Slices of weights must become weights, or INT8 passes them by.


class Graph(nn.Module):
    """From uint8 images to every point's box and class scores."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        x = normalise(self.model, images).contiguous()
        return all_points(self.model.bbox_head, self.model.extract_feat(x))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on much that does not matter. The check afterwards shows whether the graph is right."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


def _capture(model: nn.Module) -> Any:
    # ONNX knows neither memory layouts nor work in place, and reasoning about them slows the capture severalfold.
    model = copy.deepcopy(model).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    for layer in model.modules():
        if isinstance(layer, nn.SiLU | nn.ReLU):
            layer.inplace = False
    height, width = (SIZE_DIVISOR * torch.export.Dim(name, min=2, max=1024) for name in ("rows", "columns"))
    with exporting():
        return torch.export.export(
            Graph(model).eval(),
            (torch.zeros(2, 4 * SIZE_DIVISOR, 6 * SIZE_DIVISOR, 3, dtype=torch.uint8),),
            dynamic_shapes=({0: torch.export.Dim.AUTO, 1: height, 2: width},),
            strict=False,
        )


def _name_nodes(graph: Any) -> None:
    """Names each node by its layer."""
    for number, node in enumerate(graph):
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        layer = scopes[-2] if len(scopes) > 1 else ""
        is_layer = layer.startswith("model.") and layer not in _HEAD
        place = layer.removeprefix("model.") + "/" if is_layer else FLOAT_PREFIX
        node.name = f"{place}{node.op_type}_{number}"


def _cast_first(graph: Any) -> None:
    """TensorRT lets only a `Cast` read a uint8 input, so the image's size is read from that cast's result."""
    readers = [node for node, _ in graph.inputs[0].uses()]
    cast = next(node for node in readers if node.op_type == "Cast")
    for node in readers:
        if node.op_type == "Shape":
            node.replace_input_with(0, cast.outputs[0])
    graph.sort()


def _tidy(model: Any) -> None:
    """Folds the constants, and drops the exporter's notes, which hold paths of the user's files."""
    optimizer, ir = require("onnxscript.optimizer", "onnx"), require("onnx_ir", "onnx")
    passes = require("onnx_ir.passes.common", "onnx")
    passes.InlinePass()(model)
    _name_nodes(model.graph)
    optimizer.fold_constants(model, input_size_limit=_LARGEST_FOLDED, output_size_limit=_LARGEST_FOLDED)
    ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.NameFixPass(),
        passes.ClearMetadataAndDocStringPass(),
    )(model)
    _cast_first(model.graph)
    for node in model.graph:
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape = None  # in terms of the exporter's own symbols, which runtimes cannot use
    model.graph.inputs[0].shape = ir.Shape(["batch", "height", "width", 3])
    for output in model.graph.outputs:
        output.shape = ir.Shape(["batch", "points", output.shape[2]])


def onnx_graph(model: nn.Module) -> bytes:
    """Return the serialised ONNX model of a detector with a YOLOv8 head, for any batch and image size."""
    require("onnxscript", "onnx")
    if torch.__version__ < "2.6":
        raise AerodetError(f"exporting needs PyTorch 2.6 or later, and this is {torch.__version__}")
    from aerodet.inference.onnx_taps import taps_as_one_operator

    with _quiet(), taps_as_one_operator() as translations:
        try:
            program = torch.onnx.export(
                _capture(model),
                input_names=["images"],
                output_names=["boxes", "scores"],
                opset_version=OPSET,
                dynamo=True,
                optimize=False,  # its rewriting takes many minutes on CPDD, and the runtimes do their own
                custom_translation_table=translations,
                verbose=False,
            )
        except Exception as error:  # a user's layer can fail in many ways
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise AerodetError(f"PyTorch cannot export this model: {cause}") from error
        assert program is not None
        _tidy(program.model)
        return program.model_proto.SerializeToString()
