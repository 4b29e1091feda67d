import pytest
import torch

from aerodet import AerodetError, load_config
from aerodet.engine.jobs import train
from aerodet.spec.config import read_config, shipped_configs
from helpers import TINY, model_of

STUDIES = [name for name, path in shipped_configs().items() if path.parent.name == "ablations"]


def parts(name):
    model = model_of(name, model_scale="n")
    kinds = {type(module).__name__ for module in model.modules()}
    return kinds & {"MFEA", "WPFA", "ESFD", "INFLCIoULoss", "C2fGAM", "DSC2f", "DyHeadModule"}


def test_the_module_studies_hold_the_papers_rows():
    added = ["MFEA", "WPFA", "ESFD", "INFLCIoULoss"]
    rows = read_config("ptcdet_modules").values["rows"]
    assert [parts(f"ptcdet_modules:{row}") for row in rows] == [set(added[:count]) for count in range(5)]
    added = ["C2fGAM", "ESFD", "DSC2f", "DyHeadModule"]
    expected = [set(), *({name} for name in added), *(set(added[:count]) for count in (2, 3, 4))]
    assert [parts(f"cpdd_modules:{row}") for row in read_config("cpdd_modules").values["rows"]] == expected
    ratios = [
        load_config(f"ptcdet_loss:{row}").model.bbox_head.loss_bbox.get("ratio")
        for row in read_config("ptcdet_loss").values["rows"]
    ]
    assert ratios == [None, 1.1, 1.2, 1.3]


@pytest.mark.parametrize("row", ["ptcdet_modules:ptcdet", "cpdd_modules:cpdd"])
@pytest.mark.parametrize("scale", ["n", "s"])
def test_the_last_row_is_the_papers_config(row, scale):
    ours, papers = load_config(row, model_scale=scale), load_config(f"{row.partition(':')[2]}_{scale}_visdrone")
    for key in ("model", "weights", "optim_wrapper", "train_dataloader"):
        assert ours[key] == papers[key]
    assert ours.train_cfg.schedule == papers.train_cfg.schedule


def test_scale_m_is_the_shipped_one():
    assert load_config("ptcdet_n_visdrone", model_scale="m").model == load_config("ptcdet_m_visdrone").model
    assert load_config("ptcdet_m_visdrone", model_scale="s").model == load_config("ptcdet_s_visdrone").model


@pytest.mark.parametrize("study", STUDIES)
def test_every_row_fits_its_studys_classes(study):
    base = load_config(study)
    for row in base.rows:
        model = load_config(f"{study}:{row}").model
        head = model.roi_head.bbox_head if "roi_head" in model else model.bbox_head.head_module
        assert head.num_classes == len(base.train_dataloader.dataset.metainfo.classes)


@pytest.mark.parametrize("row", ["yolov5", "yolov6", "yolov7", "yolox", "faster_rcnn"])
def test_other_detectors_train_and_detect(row, scenes, tmp_path):
    from aerodet import Detector

    few = {"model.train_cfg.rcnn.sampler.num": 16, "model.test_cfg.rpn.max_per_img": 20} if "rcnn" in row else {}
    options = dict(TINY, data_root=scenes, epochs=1, **few)
    if row not in ("yolov7", "faster_rcnn"):
        options["model_scale"] = "n"
    runner = train(f"ptcdet_rivals:{row}", tmp_path, **options, **{"train_dataloader.dataset.indices": 4})
    assert 0 < runner.message_hub.get_scalar("train/loss").current() < 1000
    assert any(state["momentum_buffer"].any() for state in runner.optim_wrapper.optimizer.state.values())
    model = runner.model.eval()
    model.load_state_dict(torch.load(tmp_path / "last.pth")["state_dict"])
    with torch.no_grad():
        (sample,) = model.test_step(next(iter(runner.val_dataloader)))
    found = Detector(tmp_path / "last.pth", conf=0.001, device="cpu")(sample.img_path)
    assert max(found.scores, default=0) == pytest.approx(
        max(sample.pred_instances.scores.tolist(), default=0), abs=2e-3
    )


def test_an_unknown_row_is_named():
    with pytest.raises(AerodetError, match=r"no row 'mfa'.*yolov8, mfea"):
        read_config("ptcdet_modules:mfa")
