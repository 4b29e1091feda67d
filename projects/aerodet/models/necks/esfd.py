"""The P2 level: PTCDet's enhanced scale fusion detection, and CPDD's small-object layer."""

from collections.abc import Sequence
from typing import Any

from mmyolo.models.necks import YOLOv8PAFPN
from mmyolo.registry import MODELS


@MODELS.register_module()
class ESFD(YOLOv8PAFPN):
    """YOLOv8's neck carried down to stride 4. It takes backbone stages 1 to 4."""

    def __init__(
        self, in_channels: Sequence[int] = (128, 256, 512, 1024), out_channels: Sequence[int] = (), **kwargs: Any
    ) -> None:
        if len(in_channels) != 4:
            raise ValueError(f"ESFD fuses the four levels P2 to P5, but in_channels is {in_channels}")
        super().__init__(list(in_channels), list(out_channels or in_channels), **kwargs)
