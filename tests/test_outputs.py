import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

from aerodet.console import guarded
from aerodet.errors import AerodetError
from aerodet.files import atomic_write, list_files, write_text
from aerodet.outputs import Job, claim_files, claim_folder, without_outputs, writing

FIRST, SECOND, FORCED = Job("detect", dict(n=1)), Job("detect", dict(n=2)), Job("detect", dict(n=2), True)


def visible(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in list_files(folder, ("",))}


def fill(folder, job, files, **options):
    with claim_folder(folder, job, files, **options):
        for name, text in files.items():
            write_text(folder / name, text)


def test_the_same_job_replaces_its_output_whole_even_in_a_copy(tmp_path):
    fill(tmp_path / "out", FIRST, {"a": "1", "deep/b": "1"})
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copy)
    (copy / "notes").write_text("mine")
    fill(copy, FIRST, {"a": "2", "c": "2"})
    assert visible(copy) == {"a": "2", "c": "2", "notes": "mine"} and not (copy / "deep").exists()


def test_another_run_needs_overwrite_but_another_command_may_share_the_folder(tmp_path):
    fill(tmp_path, FIRST, {"a": "1", "b": "1"})
    fill(tmp_path, Job("score"), {"scores": "1"})
    with pytest.raises(AerodetError, match=r"another `aerodet detect`.*--overwrite"):
        fill(tmp_path, SECOND, {"c": "2"})
    (tmp_path / "b").write_text("edited")
    fill(tmp_path, FORCED, {"c": "2"})
    assert visible(tmp_path) == {"b": "edited", "c": "2", "scores": "1"}


def test_a_file_that_was_not_planned_is_still_safe(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(AerodetError, match="no record"), claim_folder(tmp_path, FORCED):
        write_text(tmp_path / "a", "ours")
    assert os.listdir(tmp_path) == ["a"] and visible(tmp_path) == {"a": "mine"}


def test_a_job_that_fails_early_or_reads_the_earlier_output_loses_nothing(tmp_path):
    fill(tmp_path, FIRST, {"a": "1"})
    with pytest.raises(ZeroDivisionError), claim_folder(tmp_path, FORCED, ["a"]), atomic_write(tmp_path / "a"):
        raise ZeroDivisionError
    with pytest.raises(AerodetError, match="is an input"):
        fill(tmp_path, FORCED, {"b": "2"}, inputs=[tmp_path / "a"])
    assert visible(tmp_path) == {"a": "1"}


@pytest.mark.parametrize("seed", range(10))
def test_no_sequence_of_jobs_and_edits_touches_a_users_file(tmp_path, seed):
    rng, mine, ours, last = random.Random(seed), {}, {}, None
    for step in range(40):
        names = rng.sample(["a", "b", "c", "d", "e", "f"], 2)
        if rng.random() < 0.15:
            (tmp_path / names[0]).write_text(f"mine {step}")
            mine[names[0]] = f"mine {step}"
            ours.pop(names[0], None)
        elif mine and rng.random() < 0.3:
            (tmp_path / mine.popitem()[0]).unlink()
        else:
            job = Job("detect", dict(n=rng.randrange(2)), overwrite=rng.random() < 0.3)
            files = dict.fromkeys(names, str(step % 3))
            if mine.keys() & files.keys() or (ours and job.arguments != last and not job.overwrite):
                with pytest.raises(AerodetError):
                    fill(tmp_path, job, files)
            else:
                fill(tmp_path, job, files)
                ours, last = files, job.arguments
        assert visible(tmp_path) == mine | ours


def test_named_files_clash_only_by_name(tmp_path):
    def export(job, *names):
        paths = [tmp_path / name for name in names]
        with claim_files(paths, job), writing(*paths):
            for path in paths:
                (tmp_path / "scratch").write_text(str(job.arguments["n"]))
                (tmp_path / "scratch").replace(path)

    for _ in range(2):
        export(FIRST, "a.xml", "a.bin")
        export(FIRST, "copy.xml", "copy.bin")
        export(SECOND, "b.xml", "b.bin")
    with pytest.raises(AerodetError, match="--overwrite"):
        export(SECOND, "a.xml", "a.bin")
    export(FORCED, "a.xml", "a.bin")
    assert visible(tmp_path) == {
        f"{stem}.{suffix}": text
        for stem, text in dict(a="2", b="2", copy="1").items()
        for suffix in ("xml", "bin")
    }


def test_a_run_resumes_a_folder_without_a_record_and_after_a_kill(tmp_path):
    for name in ("last", "best", "config"):
        (tmp_path / name).write_text("old")
    script = f"""
import os, pathlib
from aerodet.files import write_text
from aerodet.outputs import Job, claim_folder
folder = pathlib.Path({str(tmp_path)!r})
with claim_folder(folder, Job("train"), ["last", "best"], resume=True, unrecorded=["last", "best"]):
    write_text(folder / "last", "1")
    pathlib.Path.replace = lambda *_: os._exit(9)
    write_text(folder / "last", "2")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    fill(tmp_path, Job("train", dict(epochs=9)), {"last": "3"}, resume=True)
    assert visible(tmp_path) == {"last": "3", "best": "old", "config": "old"}
    assert not list(tmp_path.glob(".*partial*"))
    with pytest.raises(AerodetError, match="config: would be replaced"):
        fill(tmp_path, Job("train"), {"config": "4"}, resume=True, unrecorded=["config"])
    fill(tmp_path, Job("train", overwrite=True), {"last": "5"})
    assert visible(tmp_path) == {"last": "5", "config": "old"}


def test_outputs_are_no_inputs_unless_they_are_a_data_set_or_were_edited(tmp_path):
    fill(tmp_path / "out", FIRST, {"pictures/a": "1", "pictures/b": "1"})
    fill(tmp_path / "set", Job("data convert", dataset=True), {"images/c": "1"})
    (tmp_path / "out/pictures/b").write_text("edited")
    assert [path.name for path in without_outputs(list_files(tmp_path, ("",)))] == ["b", "c"]


def test_sigterm_leaves_no_partial_file(tmp_path):
    def job():
        with atomic_write(tmp_path / "a"):
            signal.raise_signal(signal.SIGTERM)

    before = signal.getsignal(signal.SIGTERM)
    assert guarded(job) == 143
    assert os.listdir(tmp_path) == [] and signal.getsignal(signal.SIGTERM) == before


def test_links_are_followed_but_loops_and_mazes_are_refused(tmp_path):
    for level in range(30):
        (tmp_path / str(level)).mkdir()
        for name in "ab":
            (tmp_path / str(level) / name).symlink_to(tmp_path / str(level + 1))
    (tmp_path / "29" / "x.txt").touch()
    assert len(list_files(tmp_path / "27", (".txt",))) == 4
    with pytest.raises(AerodetError, match="routes"):
        list_files(tmp_path / "0", (".txt",))
    (tmp_path / "30").symlink_to(tmp_path / "28")
    with pytest.raises(AerodetError, match="in a loop"):
        list_files(tmp_path / "27", (".txt",))
