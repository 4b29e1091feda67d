from aerodet.engine.checkpoint_hook import RunCheckpointHook
from aerodet.engine.ema import FusedEMA, UpdateEMAHook
from aerodet.engine.loop import FittedTrainLoop
from aerodet.engine.muon import MuonAdamW
from aerodet.engine.optim import SummingOptimizerConstructor
from aerodet.engine.progress import ProgressHook
from aerodet.engine.runner import AerodetRunner
from aerodet.engine.tiled_loops import TiledTestLoop, TiledValLoop

__all__ = [
    "AerodetRunner",
    "FittedTrainLoop",
    "FusedEMA",
    "MuonAdamW",
    "ProgressHook",
    "RunCheckpointHook",
    "SummingOptimizerConstructor",
    "TiledTestLoop",
    "TiledValLoop",
    "UpdateEMAHook",
]
