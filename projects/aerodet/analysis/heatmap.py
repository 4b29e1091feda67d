"""Grad-CAM (Selvaraju et al., 2017) and Grad-CAM++ (Chattopadhay et al., 2018) for detectors."""

import difflib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmyolo.models.dense_heads import YOLOv8Head
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from aerodet.errors import AerodetError
from aerodet.inference.checkpoint_runtime import load_checkpoint
from aerodet.inference.detector import size_for
from aerodet.inference.torch_runtime import blank_samples, normalise
from aerodet.media.drawing import panel_of
from aerodet.media.images import network_input, require_network_size
from aerodet.media.pixels import pixel_rules
from aerodet.trees import listed

FALLBACK = 5  # detections to explain where none reaches the threshold


def grad_cam(maps: Tensor, grads: Tensor) -> Tensor:
    """Return Grad-CAM's (H, W) map for the (C, H, W) activations `maps` and their gradients."""
    return (grads.mean((1, 2), keepdim=True) * maps).sum(0).relu()


def grad_cam_plus_plus(maps: Tensor, grads: Tensor) -> Tensor:
    """Return Grad-CAM++'s map likewise. Its weights are Eq. 19's α = g² / (2g² + g³ ΣA), with g² cancelled.

    It assumes ReLU maps. SiLU's can sum to less than zero, where α has a pole, so only their positive part counts.
    """
    maps, grads = maps.relu(), grads.relu()
    weights = (grads / (2 + grads * maps.sum((1, 2), keepdim=True))).sum((1, 2), keepdim=True)
    return (weights * maps).sum(0)


METHODS = {"gradcam": grad_cam, "gradcam++": grad_cam_plus_plus}


class _RowsAsCopies(TorchFunctionMode):
    """MMYOLO's heads loop over a batch and change each row in place, which autograd allows only on copies."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        return tuple(row.clone() for row in result) if func is Tensor.unbind else result


class Explainer:
    """Where one checkpoint looks when it scores its detections of `classes`.

    Each map that `layers` put out gives a heatmap, and the result is their maximum, scaled to end at 1.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        layers: Sequence[str] = ("neck",),
        classes: Sequence[str] = (),
        method: str = "gradcam++",
        conf: float = 0.25,
        size: int | None = None,
        config: str | None = None,
        device: str | None = None,
    ) -> None:
        self.runtime = load_checkpoint(Path(checkpoint).expanduser(), config, device)
        modules, known = dict(self.runtime.model.named_modules()), self.runtime.info.classes
        for name in listed(layers):
            if name not in modules:
                close = difflib.get_close_matches(name, modules, n=3, cutoff=0.3)
                raise AerodetError(
                    f"{checkpoint}: has no layer {name!r}; it has, for instance, {', '.join(close) or 'neck'}"
                )
        if unknown := [name for name in listed(classes) if name not in known]:
            raise AerodetError(f"{checkpoint}: has no class {unknown[0]!r}, only {', '.join(known)}")
        if method not in METHODS:
            raise AerodetError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
        self.layers, self.method = {name: modules[name] for name in listed(layers)}, METHODS[method]
        self.wanted = torch.tensor(
            [known.index(name) for name in listed(classes) or known], device=self.runtime.device
        )
        info = self.runtime.info
        self.checkpoint, self.conf, self.size = checkpoint, conf, size_for(checkpoint, info.size, size)
        self.pixel_rules = pixel_rules(info.pixel_range, info.bands)
        require_network_size("size", self.size)

    def _detect(self, x: Tensor) -> tuple[Any, list[Tensor]]:
        """Detections whose scores carry gradients, and the layers' maps."""
        model, samples = self.runtime.model, blank_samples(1, x.shape[2:])
        maps: list[Tensor] = []

        def keep(module: Any, inputs: Any, output: Any) -> Any:
            output = tree_map_only(Tensor, lambda each: each.clone().requires_grad_(), output)
            maps.extend(
                each for each in tree_leaves(output) if isinstance(each, Tensor) and each.shape[:-3] == (1,)
            )
            return tree_map_only(Tensor, Tensor.clone, output)  # the next layer may work in place

        with ExitStack() as hooks, _RowsAsCopies():
            for layer in self.layers.values():
                hooks.enter_context(layer.register_forward_hook(keep))
            if self.runtime.has_yolov8_head:  # its own `predict` leaves PyTorch
                return YOLOv8Head.predict(model.bbox_head, model.extract_feat(x), samples)[0], maps
            return model.predict(x, samples, rescale=False)[0].pred_instances, maps

    @torch.enable_grad()
    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the map, over the scaled image, and the number of detections that reach the threshold.

        `image` is 8-bit BGR, as `read_image(path, self.pixel_rules)` gives it.
        """
        fitted, scale = network_input(image, self.size)
        found, maps = self._detect(
            normalise(self.runtime.model, torch.from_numpy(fitted[None]).to(self.runtime.device))
        )
        scores = found.scores[torch.isin(found.labels, self.wanted)]
        count, heat = int((scores >= self.conf).sum()), np.zeros(fitted.shape[:2], np.float32)
        if len(scores) or not maps:
            target = scores.topk(count or min(FALLBACK, len(scores))).values.logit(1e-6).sum()
            grads = torch.autograd.grad(target, maps, allow_unused=True) if maps and target.requires_grad else ()
            if all(grad is None for grad in grads):
                raise AerodetError(
                    f"{self.checkpoint}: {', '.join(self.layers)} puts out no map that scores depend on"
                )
            for activations, grad in zip(maps, grads):
                if grad is not None:
                    level = self.method(activations.detach()[0], grad[0]).cpu().numpy()
                    heat = np.maximum(heat, cv2.resize(level, fitted.shape[1::-1]))
        heat = heat[: round(image.shape[0] * scale[1]), : round(image.shape[1] * scale[0])]
        return heat / (heat.max() or 1), count


def heat_panel(image: np.ndarray, explainer: Explainer) -> tuple[np.ndarray, int, str]:
    """Return `image` under a model's heatmap, the number of its detections, and in words what the map explains."""
    plain = panel_of(image)
    heat, count = explainer(image)
    colours = cv2.applyColorMap((cv2.resize(heat, plain.shape[1::-1]) * 255).astype(np.uint8), cv2.COLORMAP_JET)
    without = "no detection; its best guesses" if heat.any() else "no detection"
    return cv2.addWeighted(plain, 0.55, colours, 0.45, 0), count, f"{count} detected" if count else without
