"""The base of head modules that put layers of their own before YOLOv8's branches."""

from abc import abstractmethod
from collections.abc import Sequence

from mmyolo.models.dense_heads import YOLOv8HeadModule
from torch import Tensor


class AttendingHeadModule(YOLOv8HeadModule):
    """A subclass that defines `attend` and leaves `forward` alone keeps `SparseYOLOv8Head`'s sparse path."""

    @abstractmethod
    def attend(self, x: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return the maps that the branches read, from the neck's maps `x`. Each keeps its height and width."""

    def forward(self, x: Sequence[Tensor]) -> tuple[list, ...]:
        return super().forward(self.attend(x))
