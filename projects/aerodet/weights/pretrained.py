"""Starting from the weights of another YOLOv8-like model."""

import hashlib
import re
import urllib.request
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlparse

import torch
from torch import Tensor, nn

from aerodet.errors import AerodetError
from aerodet.files import atomic_write
from aerodet.weights.checkpoint import class_names, read_checkpoint

MIN_SHARE = 0.25  # of a file's values that must find a place
# These are numbered from the finest level, so adding P2 shifts them. The top-down layers count from P5.
_BY_LEVEL = re.compile(r"\.(downsample_layers|bottom_up_layers|cls_preds|reg_preds|projections)\.(\d+)")
_CLASSIFIER = re.compile(r".*\.cls_preds\.\d+\.2")


@dataclass
class Transfer:
    """Layer names: the model's that were `loaded` or start `fresh`, and the file's that went `unused`."""

    loaded: list[str]
    fresh: list[str]
    unused: list[str]
    share: float  # of the model's values
    classes: list[str]  # whose outputs were taken by name from a classifier for other classes
    old_classes: Sequence[str] = ()  # the file's
    # If all other layers were loaded, the file's class outputs at each level, as a matrix and a bias.
    old_outputs: Sequence[tuple[Tensor, Tensor]] = ()
    terms: str | None = None  # the file's licence and credit

    def describe(self, source: str) -> str:
        lines = [f"Loaded {self.share:.0%} of the model from {source}: {len(self.loaded)} layers"]
        if self.classes:
            lines.append(f"  class outputs taken by name: {', '.join(self.classes)}")
        for title, layers in (("start fresh", self.fresh), ("of the file unused", self.unused)):
            if layers:
                lines.append(
                    f"  {len(layers)} layers {title}: {', '.join(_shortest_prefixes(layers, self.loaded))}"
                )
        if self.terms:
            lines.append(f"  The terms of these weights, which pass to yours: {self.terms}")
        return "\n".join(lines)


def _shortest_prefixes(layers: Sequence[str], others: Sequence[str]) -> Iterable[str]:
    def prefixes(name: str) -> list[str]:
        parts = name.split(".")
        return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]

    shared = {prefix for name in others for prefix in prefixes(name)}
    return dict.fromkeys(next((p for p in prefixes(name) if p not in shared), name) for name in layers)


def _layers(state: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """A convolution and its norm are one layer: the statistics of one are useless without the other."""
    layers: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in state.items():
        if not name.endswith("num_batches_tracked") and not name.startswith("data_preprocessor."):
            layer = re.sub(r"(\.(conv|bn))?\.\w+$", "", name)
            layers[layer][name.removeprefix(layer)] = tensor
    return layers


def _count(layers: Iterable[dict[str, Tensor]]) -> int:
    return sum(tensor.numel() for layer in layers for tensor in layer.values())


def _levels(layers: Iterable[str]) -> int:
    return sum(bool(_CLASSIFIER.fullmatch(name)) for name in layers)


@torch.no_grad()
def load_pretrained(model: nn.Module, source: str | Path, classes: Sequence[str] = ()) -> Transfer:
    """Put each layer of a checkpoint into the model's layer of the same role, if the shapes agree.

    Args:
        source: A file or a URL.
        classes: The model's class names, by which class outputs are matched.

    Returns:
        What was loaded, what starts fresh and what was unused.
    """
    path = _download(str(source)) if str(source).startswith(("http://", "https://")) else Path(source)
    checkpoint = read_checkpoint(path)
    own, given = _layers(model.state_dict()), _layers(checkpoint["state_dict"])
    shift = _levels(given) - _levels(own) if _levels(given) else 0
    theirs = class_names(checkpoint) or ()
    common = {index: theirs.index(name) for index, name in enumerate(classes) if name in theirs}
    reordered = len(theirs) != len(classes) or any(ours != other for ours, other in common.items())
    renamed = bool(theirs) and bool(classes) and reordered
    origins, by_name = {}, []
    for name, layer in own.items():
        origin = _BY_LEVEL.sub(lambda match: f".{match[1]}.{int(match[2]) + shift}", name)
        offered = given.get(origin, {})
        first = 1 if renamed and _CLASSIFIER.fullmatch(name) else 0  # the class axis may differ
        if offered.keys() == layer.keys() and all(
            t.shape[first:] == offered[k].shape[first:] for k, t in layer.items()
        ):
            origins[name] = origin
            if first:
                by_name.append(name)
    used = _count(own[name] for name in origins)
    if used < MIN_SHARE * _count(given.values()):
        raise AerodetError(
            f"{path}: only {used / _count(given.values()):.0%} of its weights fit this model. "
            "It must be a YOLOv8, or one of aerodet's models, of the same scale (n, s or m)."
        )
    for name, origin in origins.items():
        for key, tensor in own[name].items():
            if name in by_name:
                tensor[list(common)] = given[origin][key][list(common.values())].to(tensor)
            else:
                tensor.copy_(given[origin][key])
    whole = bool(theirs) and len(origins) == len(own)
    outputs = [given[origin] for name, origin in origins.items() if whole and _CLASSIFIER.fullmatch(name)]
    return Transfer(
        loaded=list(origins),
        fresh=[name for name in own if name not in origins],
        unused=[name for name in given if name not in origins.values()],
        share=used / _count(own.values()),
        classes=[classes[index] for index in common] if by_name else [],
        old_classes=theirs,
        old_outputs=[(layer[".weight"].flatten(1).float(), layer[".bias"].float()) for layer in outputs],
        terms=checkpoint["meta"].get("terms"),
    )


def _download(url: str) -> Path:
    """Into PyTorch's cache, once. OpenMMLab's file names end with the start of their SHA-256."""
    name = PurePosixPath(urlparse(url).path).name
    digest = re.search(r"-([0-9a-f]{8,})\.", name)
    path = Path(
        torch.hub.get_dir(),
        "checkpoints",
        name if digest else f"{hashlib.sha256(url.encode()).hexdigest()[:8]}_{name}",
    )
    if not path.exists():
        print(f"Downloading {url}", flush=True)
        try:
            with urllib.request.urlopen(url, timeout=30) as response:
                content = response.read()
            if digest and not hashlib.sha256(content).hexdigest().startswith(digest[1]):
                raise OSError("its checksum is wrong")
        except (OSError, HTTPException) as error:
            raise AerodetError(
                f"{url}: cannot download the pretrained weights ({getattr(error, 'reason', error)}). "
                "Fetch the file elsewhere and pass --weights FILE, or train from scratch with --weights none."
            ) from error
        with atomic_write(path, durable=True) as file:
            file.write(content)
    return path
