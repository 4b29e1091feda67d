"""The whole product on synthetic scenes, with nothing to download."""

from pathlib import Path

from aerodet.datasets.synthetic import write_scenes
from aerodet.engine.jobs import train
from aerodet.errors import AerodetError
from aerodet.inference.batch import detect_files, planned_files
from aerodet.inference.detector import Detector
from aerodet.inference.sources import plan
from aerodet.outputs import Job, claim_folder
from aerodet.spec.config import load_config
from aerodet.spec.resume import LAST

TRAIN_SCENES, VAL_SCENES, PICTURES = 400, 48, 8


def _fail(error: AerodetError) -> None:
    raise error


def run_demo(out: Path, config: str, minutes: float) -> None:
    """Draw scenes into `out`, train `config` on them for at most `minutes`, and save pictures of its boxes."""
    data, run = out / "synthetic_data", out / "run"
    number = 1
    while any(run.glob("*.pth")):
        number += 1
        run = out / f"run_{number}"
    epochs = load_config(config).train_cfg.max_epochs
    print(f"Drawing {TRAIN_SCENES} synthetic aerial scenes to train on, and {VAL_SCENES} unseen ones to score")
    # The scenes are the same every time, so those of a release that kept no record of them may be drawn again.
    earlier = [*data.glob("*/images/synthetic_*.jpg"), *data.glob("*/annotations/synthetic_*.txt")]
    with claim_folder(
        data, Job("demo", dataset=True), resume=True, unrecorded=[p.relative_to(data) for p in earlier]
    ):
        write_scenes(data, TRAIN_SCENES, VAL_SCENES)
    names = plan(sorted((data / "val" / "images").glob("*.jpg"))[:PICTURES], out)
    planned = planned_files(names, ["visdrone"], True)
    with claim_folder(out, Job("demo"), planned, resume=True, unrecorded=planned if earlier else ()):
        train(config, run, data_root=data, epochs=epochs, minutes=minutes)
        detect_files(Detector(run / LAST), names, out, _fail)
    print(f"Annotated pictures are in {out / 'pictures'}. These scenes are synthetic: real data scores far lower.")
