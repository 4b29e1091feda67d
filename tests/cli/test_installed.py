"""The package as it is installed outside the checkout."""

import json
import shutil
import sys

import cv2
import pytest

from helpers import ROOT, TINY_FLAGS, python, run

PIP = [sys.executable, "-m", "pip", "--isolated"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    for name in ("projects", "configs", "checkpoints", "requirements"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    return source


def install(what, tmp_path):
    run(*PIP, "install", *OFFLINE, "--target", tmp_path / "site", what)
    shutil.rmtree(tmp_path / "source")
    place = dict(env={"PYTHONPATH": str(tmp_path / "site")}, cwd=tmp_path)
    found = python("from aerodet.spec.config import find_config; print(find_config('ptcdet_s_visdrone'))", **place)
    assert found.startswith(str(tmp_path / "site"))
    code = "from aerodet.weights.shipped import find_weights; print(find_weights('aerodet_n_visdrone'))"
    assert python(code, **place).strip() == str(tmp_path / "site/aerodet/checkpoints/aerodet_n_visdrone.pth")
    return tmp_path / "site/bin/aerodet", place


def test_the_demo_learns_from_a_wheel(source, tmp_path):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source)
    command, place = install(next(tmp_path.glob("*.whl")), tmp_path)
    assert "synthetic" in run(command, "demo", "--out", "out", **place).stdout
    scores = json.loads((tmp_path / "out/run/scores.json").read_text())
    assert scores["visdrone/AP50"] > 0.5 and scores["ultralytics-8.3/AP50"] > 0.5
    assert [cv2.imread(str(path)).shape[1] for path in (tmp_path / "out/pictures").iterdir()] == [1152] * 8


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_training_works_from_a_git_url(source, scenes, tmp_path):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *step)
    command, place = install(f"git+{source.as_uri()}", tmp_path)
    run(command, "train", "ptcdet_n_visdrone", "--data", scenes, "--epochs", 1, *TINY_FLAGS, **place)
    assert (tmp_path / "work_dirs/ptcdet_n_visdrone/last.pth").exists()
