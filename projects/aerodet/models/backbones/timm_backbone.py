"""Any of timm's convolutional networks as a backbone, for a start from ImageNet."""

from collections.abc import Sequence

from mmengine.model import BaseModule
from mmyolo.registry import MODELS
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from aerodet.errors import AerodetError
from aerodet.extras import require


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """The weights come from the Hugging Face hub when training starts, and never when a checkpoint is opened.

    Args:
        name: As timm lists it, such as "resnet18.a1_in1k".
        out_indices: Its feature levels; in most networks 1 has stride 4. Later stages are left out.
        pretrained: True, False, or a weights file of that network.
    """

    def __init__(self, name: str, out_indices: Sequence[int] = (1, 2, 3), pretrained: bool | str = False) -> None:
        super().__init__()
        self.name, self.out_indices, self.pretrained = name, tuple(out_indices), pretrained
        if ":" in name or not require("timm", "timm").is_model(name):  # a prefix would name a place to load from
            raise AerodetError(f"timm has no network named {name!r}")
        self.body = self._create(pretrained=False)
        self._norms_with_activation = self._timm_norms()

    def _timm_norms(self) -> list[str]:
        return [
            name
            for name, layer in self.body.named_modules()
            if isinstance(layer, _BatchNorm) and type(layer).__module__.startswith("timm.")
        ]

    def train(self, mode: bool = True) -> "TimmBackbone":
        if self._timm_norms() != self._norms_with_activation:
            raise AerodetError(
                f"a SyncBN converter has dropped the activations from the norms of {self.name}. Use "
                "model.type=AerodetDetector, whose converter keeps them, and leave sync_bn unset."
            )
        return super().train(mode)

    def _create(self, **options: object) -> BaseModule:
        timm = require("timm", "timm")
        return timm.create_model(self.name, features_only=True, out_indices=self.out_indices, **options)

    def init_weights(self) -> None:
        if self.pretrained:
            source = dict(file=self.pretrained) if isinstance(self.pretrained, str) else None
            try:
                trained = self._create(pretrained=True, pretrained_cfg_overlay=source)
            except (OSError, RuntimeError) as error:
                raise AerodetError(
                    f"cannot load the ImageNet weights of {self.name}: {str(error).splitlines()[0]} "
                    "Offline, set model.backbone.pretrained to a copy of the file."
                ) from error
            self.body.load_state_dict(trained.state_dict())

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.body(x))
