import shlex
import shutil

from aerodet.weights.checkpoint import read_checkpoint
from helpers import TINY_FLAGS, cli


def test_a_run_ends_with_one_table_its_threshold_and_a_command_that_works(
    trained, scenes, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    run = tmp_path / "my run"
    options = ["--weights", trained, "--epochs", 1, *TINY_FLAGS]
    assert cli("train", "ptcdet_n_demo", "--data", scenes, "--work-dir", run, *options) == 0
    printed, saved = capsys.readouterr().out, (run / "scores.txt").read_text(encoding="utf-8")

    table = printed[printed.index("Protocol: visdrone") :].split("\n\n")[0]
    assert printed.count("objects  ") == 1 and table in saved
    assert "Protocol: ultralytics-8.3" in saved and "small objects" in saved
    assert f"score threshold {read_checkpoint(run / 'best.pth')['meta']['conf']:g}," in printed

    shutil.copytree(scenes / "val/images", "IMAGES")
    assert cli(*shlex.split(printed.splitlines()[-1].removeprefix("Next: aerodet "))) == 0
    assert len(list(tmp_path.glob("found/pictures/*.jpg"))) == len(list(tmp_path.glob("IMAGES/*"))) > 0
