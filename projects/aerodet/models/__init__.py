from aerodet.models.assigners.task_aligned import SparseTaskAlignedAssigner
from aerodet.models.assigners.tiny_object import TinyObjectAssigner
from aerodet.models.backbones.csp_darknet import ModularCSPDarknet
from aerodet.models.backbones.timm_backbone import TimmBackbone
from aerodet.models.detector import AerodetDetector
from aerodet.models.heads.attending_module import AttendingHeadModule
from aerodet.models.heads.dyhead_module import DyHeadModule
from aerodet.models.heads.shared_module import SharedHeadModule
from aerodet.models.heads.sparse_head import SparseYOLOv8Head
from aerodet.models.layers.c2f import WPFA, C2f, C2fGAM, DSC2f, DSC2f2, DSC2f3
from aerodet.models.layers.ds_conv import DSConv
from aerodet.models.layers.gam import GAM
from aerodet.models.layers.mfea import MFEA
from aerodet.models.layers.residual import ResidualBlocks
from aerodet.models.layers.rfa_conv import RFAConv
from aerodet.models.losses.infl_ciou import INFLCIoULoss
from aerodet.models.necks.esfd import ESFD
from aerodet.models.necks.top_down import TopDownFPN

__all__ = [
    "ESFD",
    "GAM",
    "MFEA",
    "WPFA",
    "AerodetDetector",
    "AttendingHeadModule",
    "C2f",
    "C2fGAM",
    "DSC2f",
    "DSC2f2",
    "DSC2f3",
    "DSConv",
    "DyHeadModule",
    "INFLCIoULoss",
    "ModularCSPDarknet",
    "RFAConv",
    "ResidualBlocks",
    "SharedHeadModule",
    "SparseTaskAlignedAssigner",
    "SparseYOLOv8Head",
    "TimmBackbone",
    "TinyObjectAssigner",
    "TopDownFPN",
]
