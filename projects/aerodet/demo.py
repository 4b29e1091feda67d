"""The whole product on synthetic scenes, with nothing to download."""

from pathlib import Path

from aerodet.config import load_config
from aerodet.datasets.synthetic import write_scenes
from aerodet.engine.jobs import train
from aerodet.engine.run_folder import LAST
from aerodet.errors import AerodetError
from aerodet.inference.batch import detect_files
from aerodet.inference.detector import Detector
from aerodet.inference.sources import plan

TRAIN_SCENES, VAL_SCENES, PICTURES = 400, 48, 8


def _fail(error: AerodetError) -> None:
    raise error


def run_demo(out: Path, config: str, minutes: float) -> None:
    data, run = out / "synthetic_data", out / "run"
    number = 1
    while any(run.glob("*.pth")):
        number += 1
        run = out / f"run_{number}"
    epochs = load_config(config).train_cfg.max_epochs
    print(f"Drawing {TRAIN_SCENES} synthetic aerial scenes to train on, and {VAL_SCENES} unseen ones to score")
    write_scenes(data, TRAIN_SCENES, VAL_SCENES)
    train(config, run, data_root=data, epochs=epochs, minutes=minutes)
    scenes = sorted((data / "val" / "images").iterdir())[:PICTURES]
    detect_files(Detector(run / LAST), plan(scenes, out), out, _fail)
    print(f"Annotated pictures are in {out / 'pictures'}. These scenes are synthetic: real data scores far lower.")
