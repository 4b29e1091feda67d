"""The base of head modules that put layers of their own before YOLOv8's branches."""

from abc import abstractmethod
from collections.abc import Sequence

from mmyolo.models.dense_heads import YOLOv8HeadModule
from torch import Tensor


class AttendingHeadModule(YOLOv8HeadModule):
    """A subclass that defines `attend` and leaves `forward` alone keeps `SparseYOLOv8Head`'s sparse path."""

    @abstractmethod
    def attend(self, x: Sequence[Tensor]) -> Sequence[Tensor]:
        """From the neck's maps to those that the class and box branches read. Each keeps its height and width."""

    def forward(self, x: Sequence[Tensor]) -> tuple[list, ...]:
        return super().forward(self.attend(x))
