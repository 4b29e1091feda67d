"""PTCDet's inner focaler CIoU loss (Eqs. 8 to 17)."""

from mmdet.models.losses.utils import weight_reduce_loss
from mmyolo.registry import MODELS
from torch import Tensor, nn

from aerodet.ops.boxes import ciou, iou, scale_about_centre

FORMS = ("printed", "monotone")


def infl_ciou_loss(
    pred: Tensor, target: Tensor, ratio: float = 1.2, d: float = 0.2, u: float = 0.8, form: str = "printed"
) -> Tensor:
    """Return the (N,) losses of (N, 4) boxes as x1, y1, x2, y2, in float32 or better.

    With I the IoU of both boxes scaled by `ratio` and focaler(I) = clamp((I − d)/(u − d), 0, 1), "printed" is
    Eq. 17, `L_CIoU + I − focaler(I)`, and "monotone" is `1 − focaler(I)` plus CIoU's two penalties.
    """
    if pred.element_size() < 4:
        pred = pred.float()
    target = target.to(pred.dtype)
    inner = iou(scale_about_centre(pred, ratio), scale_about_centre(target, ratio))
    focaler = ((inner - d) / (u - d)).clamp(0, 1)
    return 1 - ciou(pred, target) + (inner if form == "printed" else iou(pred, target)) - focaler


@MODELS.register_module()
class INFLCIoULoss(nn.Module):
    """Takes the place of MMYOLO's `IoULoss` as a YOLOv8 head's `loss_bbox`."""

    def __init__(
        self,
        ratio: float = 1.2,
        d: float = 0.2,
        u: float = 0.8,
        form: str = "printed",
        reduction: str = "sum",
        loss_weight: float = 7.5,
    ) -> None:
        super().__init__()
        if form not in FORMS or ratio <= 0 or not 0 <= d < u <= 1:
            raise ValueError(f"INFLCIoULoss needs ratio > 0, 0 <= d < u <= 1 and a form in {FORMS}")
        self.ratio, self.d, self.u, self.form = ratio, d, u, form
        self.reduction, self.loss_weight = reduction, loss_weight

    def forward(
        self, pred: Tensor, target: Tensor, weight: Tensor | None = None, avg_factor: float | None = None
    ) -> Tensor:
        if weight is not None and weight.dim() > 1:
            weight = weight.mean(-1)
        losses = infl_ciou_loss(pred, target, self.ratio, self.d, self.u, self.form)
        return self.loss_weight * weight_reduce_loss(losses, weight, self.reduction, avg_factor)
