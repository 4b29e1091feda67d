"""Which images a run trains and tests on."""

import shutil

import cv2
import numpy as np
import pytest

import formats
from aerodet import AerodetError
from aerodet.datasets.layout import discover
from aerodet.datasets.splits import in_proportion, read_split
from aerodet.datasets.synthetic import draw_scene, write_scenes
from aerodet.engine.jobs import evaluate, train
from aerodet.spec.config import read_config
from aerodet.spec.training import describe_training
from helpers import cli, write
from spying import CONFIG


def described(data, config=CONFIG, **options):
    return describe_training(read_config(config), dict(options, data_root=data))


def names(split):
    return [record.name for record in split.records]


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    """A folder of ten images without a validation split, a checkpoint trained on it, and the two held out."""
    root = tmp_path_factory.mktemp("pooled")
    write_scenes(root, train=10, val=1, width=96, height=64)
    train(CONFIG, root / "run", data_root=root / "train", epochs=1)
    return root / "train", root / "run/last.pth", (root / "run/splits/val.txt").read_text().split()


def test_no_change_of_names_labels_or_format_hides_a_training_image(pooled, tmp_path, capsys):
    original, checkpoint, held_out = pooled
    data = shutil.copytree(original, tmp_path / "data")
    for image in list((data / "images").iterdir()):
        cv2.imwrite(str(image.with_name(f"x{image.stem}.png")), cv2.imread(str(image)))
        write(data / f"annotations/x{image.stem}.txt", "5,5,20,20,1,4,0,0\n")
        image.unlink()
    shutil.copy(next(original.parent.glob("val/images/*")), data / "images/new.jpg")
    assert cli("data", "convert", data, "--to", "coco", "--out", tmp_path / "coco") == 0
    for config in (None, CONFIG):
        scored = evaluate(config, checkpoint, tmp_path / "test", data_root=tmp_path / "coco")
        assert sorted(names(scored.truth)) == ["new", *(f"x{name}" for name in held_out)]
    assert "Left out 8 of 11, which the model was trained on" in capsys.readouterr().out


def test_nothing_but_training_images_is_refused_unless_asked_for(pooled, tmp_path):
    original, checkpoint, held_out = pooled
    data = shutil.copytree(
        original, tmp_path / "data", ignore=lambda _, files: [f for f in files if f[:-4] in held_out]
    )
    with pytest.raises(AerodetError, match="trained on all 8 of these images"):
        evaluate(None, checkpoint, tmp_path / "test", data_root=data)
    assert len(evaluate(None, checkpoint, tmp_path / "test", split="train").truth.records) == 8


def test_fine_tuned_weights_remember_what_their_start_was_trained_on(pooled, tmp_path):
    original, checkpoint, held_out = pooled
    write_scenes(tmp_path / "new", train=2, val=1, width=96, height=64, seed=5)
    train(CONFIG, tmp_path / "run", data_root=tmp_path / "new", epochs=1, weights=str(checkpoint))
    assert (
        names(evaluate(None, tmp_path / "run/last.pth", tmp_path / "test", data_root=original).truth) == held_out
    )


def test_images_that_two_splits_share_are_reported_and_not_validated_on(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    shutil.copy(data / "train/images/synthetic_train_0003.jpg", data / "val/images/synthetic_val_0000.jpg")
    spec = described(data)
    assert "shares 1 of its 5 images with training" in spec.notes[-1]
    assert names(spec.data.joined("val_dataloader")) == [f"synthetic_val_000{number}" for number in (1, 2, 3, 4)]


def test_several_folders_join_by_class_name(scenes, tmp_path):
    boats = formats.voc(tmp_path / "boats", dict(train=3, val=2))
    spec = described([scenes, boats])
    train_split, val_split = (spec.data.joined(f"{name}_dataloader") for name in ("train", "val"))
    alone = described(scenes).data.joined("train_dataloader").class_counts()
    assert train_split.class_counts() == alone | dict(boat=6, no=3) and len(val_split.records) == 7
    assert spec.cfg["model"]["bbox_head"]["head_module"]["num_classes"] == 12
    with pytest.raises(AerodetError, match="each data folder once"):
        described([scenes, scenes])


@pytest.mark.parametrize(
    "split, row, cause",
    [
        ("train", "", "has no objects to train on"),
        ("val", "", "has no objects to validate on"),
        ("train", "2,2,90,60,1,4,0,0\n", "100% of its objects are longer than 480 px.*image_size=512"),
    ],
)
def test_data_that_cannot_work_is_refused(scenes, tmp_path, split, row, cause):
    data = shutil.copytree(scenes, tmp_path / "data")
    for label in (data / split / "annotations").iterdir():
        label.write_text(row)
    with pytest.raises(AerodetError, match=cause):
        described(data, image_size=640)


def write_frames(root, frames):
    for name, image in frames.items():
        (root / "images").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / f"images/{name}.jpg"), image)
        write(root / f"annotations/{name}.txt", "5,5,20,20,1,4,0,0\n")
    return discover(root)


def landscape(rng, width):
    return cv2.resize(
        rng.integers(0, 255, (12, width // 8, 3), np.uint8), (width, 96), interpolation=cv2.INTER_CUBIC
    )


@pytest.mark.parametrize("seed", range(3))
def test_flights_and_augmented_copies_stay_on_one_side(tmp_path, seed):
    rng, frames = np.random.default_rng(seed), {}
    for flight in range(5):
        ground = landscape(rng, 256)
        frames |= {f"flight{flight}_{step}": ground[:, 11 * step : 11 * step + 128] for step in range(11)}
    for scene in range(10):
        image = landscape(rng, 128)
        copies = (image, image[:, ::-1], np.rot90(image), image // 2 + 60)
        frames |= {f"{rng.integers(1e9)}scene{scene}_": copy for copy in copies}
    layout = write_frames(tmp_path, frames)
    train_names, val_names = (names(read_split(layout, split, seed=seed)) for split in ("train", "val"))
    groups = [{name.lstrip("0123456789").partition("_")[0] for name in each} for each in (train_names, val_names)]
    assert (
        groups[0].isdisjoint(groups[1]) and len(train_names) + len(val_names) == 95 and 14 <= len(val_names) <= 24
    )


def test_a_single_video_validates_on_its_end(tmp_path):
    ground = landscape(np.random.default_rng(0), 256)
    layout = write_frames(tmp_path, {f"f{step}": ground[:, 4 * step : 4 * step + 128] for step in range(15)})
    assert names(read_split(layout, "val")) == ["f12", "f13", "f14"]


def test_unrelated_images_are_split_by_their_names_alone(tmp_path):
    rng = np.random.default_rng(0)
    layout = write_frames(tmp_path, {f"f{number}": draw_scene(rng, 128, 96)[0] for number in range(23)})
    assert names(read_split(layout, "val", seed=4)) == names(
        in_proportion(layout.readers["all"](), "val", (8, 2), 4)
    )
