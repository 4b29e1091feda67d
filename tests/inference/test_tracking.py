import csv
import json
from collections import Counter
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from aerodet import AerodetError, Detector, count_objects
from aerodet.inference.tracking.between import in_between
from aerodet.inference.tracking.camera import CameraMotion
from aerodet.inference.tracking.matching import overlapping_pairs
from aerodet.inference.tracking.objects import Objects, VideoTracks
from aerodet.media.video import Timing, VideoFrame, VideoWriter, read_video
from aerodet.ops.nms import Found
from helpers import cli, failure, python, write
from squares import SquaresRuntime, squares_runtime, textured_ground, use_runtime

SIZE = (320, 192)


def follow(frames, motions=None, wanted=(True, True)):
    """Each frame is a list of (centre x, centre y, score, label) of boxes that are 12 pixels wide."""
    tracks = VideoTracks(2)
    for number, rows in enumerate(frames):
        table = np.array(rows, float).reshape(-1, 4)
        boxes = np.hstack([table[:, :2] - 6, table[:, :2] + 6]).clip(0, SIZE * 2)
        seen = (boxes[:, 2:] - boxes[:, :2]).min(1) > 4
        found = Found(boxes, table[:, 2], table[:, 3].astype(int)).take(seen)
        tracks.add(found, motions[number] if motions else np.eye(3), 1 / 30, SIZE)
    return tracks.objects(0.25, np.array(wanted))


def all_ids(objects):
    return {id for _, ids in objects for id in ids.tolist()}


def view(shift=(0, 0), angle=0, zoom=1):
    matrix = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), angle, zoom)
    matrix[:, 2] += shift
    return np.vstack([matrix, [0, 0, 1]])


@pytest.mark.parametrize("seed", range(5))
def test_the_sweep_finds_the_pairs_that_comparing_all_would(seed):
    rng = np.random.default_rng(seed)
    starts = [rng.integers(0, 80, (count, 2)) for count in (40, 10 * seed)]
    first, second = (np.hstack([start, start + rng.integers(1, 40, start.shape)]) for start in starts)
    overlap = ((first[:, None, :2] < second[:, 2:]) & (second[:, :2] < first[:, None, 2:])).all(2)
    assert sorted(zip(*overlapping_pairs(first, second))) == sorted(zip(*overlap.nonzero()))


@pytest.mark.parametrize("scale", [1, 4])
def test_the_cameras_motion_is_found_to_within_a_pixel(scale):
    size, zoom = np.multiply(SIZE, scale), np.diag([scale, scale, 1])
    ground, camera = cv2.resize(textured_ground(*SIZE), size), CameraMotion()
    step = zoom @ view((9, -5), angle=2, zoom=0.97) @ np.linalg.inv(zoom)
    assert camera(ground) is None
    motion, points = camera(cv2.warpPerspective(ground, step, size)), np.array([[size * 0.2, size * 0.8]])
    assert cv2.perspectiveTransform(points, motion) == pytest.approx(cv2.perspectiveTransform(points, step), abs=1)
    camera(np.zeros_like(ground))
    assert camera(np.zeros_like(ground)) is None and camera(ground[:1, :7]) is None


@pytest.mark.parametrize(
    "path",
    [
        lambda t: view((-400 * np.sin(np.pi * t), 0)),  # away, at more than a box a frame, and back
        lambda t: view(angle=360 * t),
        lambda t: view(zoom=1.5 - t / 2),
    ],
)
def test_parked_objects_keep_their_ids_as_the_camera_moves(path):
    rng, views = np.random.default_rng(0), [path(t) for t in np.linspace(0, 1, 60)]
    spots = np.array([[(x, y) for x in range(60, 280, 30) for y in (40, 96, 150)]], float)
    frames = []
    for matrix in views:
        centres = cv2.perspectiveTransform(spots, matrix)[0] + rng.normal(0, 0.4, spots[0].shape)
        frames.append([(*centre, 0.5 + n / 100, 0) for n, centre in enumerate(centres) if rng.random() > 0.1])
    objects = follow(frames, [now @ np.linalg.inv(before) for before, now in zip([views[0], *views], views)])
    pairs = {pair for found, ids in objects for pair in zip(found.scores.tolist(), ids.tolist())}
    assert len(pairs) == spots.shape[1] and all_ids(objects) == set(range(1, len(pairs) + 1))


def test_moving_objects_keep_their_ids_past_each_other_and_under_a_bridge():
    frames = [[(20 + 4 * t, 90, 0.8, 0), (300 - 4 * t, 94, 0.7, 0)] for t in range(70)]
    frames[45:58] = [[]] * 13
    assert {tuple(ids) for _, ids in follow(frames)} == {(1, 2), ()}


def test_a_track_takes_one_class_and_flickers_do_not_count():
    frames = [[(50, 50, 0.6 if t % 3 else 0.15, int(t % 5 > 0)), (200, 50, 0.15, 0)] for t in range(40)]
    frames[10].append((120, 120, 0.9, 0))
    frames[20][1] = (200, 50, 0.4, 0)
    assert [(found.labels.tolist(), ids.tolist()) for found, ids in follow(frames)] == [([1], [1])] * 40
    assert not all_ids(follow(frames, wanted=(True, False)))


def test_frames_in_between_follow_the_camera_and_the_objects_own_motion():
    def objects(lefts, ids):
        boxes = np.array([(left, 50, left + 10, 60) for left in lefts], np.float32)
        return Objects(Found(boxes, np.full(len(ids), 0.5), np.zeros(len(ids), int)), np.array(ids))

    # The camera shifts the picture by 1, 20 and 3 pixels, while object 1 drives 8. Only one frame has 2, or 3.
    first, last = objects([100, 200], [1, 2]), objects([60, 132], [3, 1])
    frames = in_between(first, last, [view((shift, 0)) for shift in (1, 20, 3)], [1, 3, 4], SIZE)
    lefts = [dict(zip(ids.tolist(), found.boxes[:, 0].tolist())) for found, ids in frames]
    assert lefts == [{1: 103, 2: 201}, {1: 127, 3: 57}]


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    """A pan over 7 red and 7 blue squares, at 14 pixels a frame, which is more than their side."""
    ground, path = textured_ground(SIZE[0] + 14 * 23, SIZE[1]), tmp_path_factory.mktemp("flight") / "pan.mp4"
    for number in range(14):
        x, y = 50 + 40 * number, 30 + 40 * (number % 4)
        ground[y : y + 12, x : x + 12] = (0, 0, 255) if number % 2 else (255, 0, 0)
    frames = [ground[:, 14 * number :][:, : SIZE[0]].copy() for number in range(24)]
    timings = [Timing(number, 1, Fraction(1, 30)) for number in range(24)]
    with VideoWriter(path, VideoFrame(frames[0], timings[0], Fraction(1))) as writer:
        for frame, timing in zip(frames, timings):
            writer(frame, timing)
    return path


@pytest.fixture(autouse=True)
def _model_of_squares(monkeypatch):
    use_runtime(monkeypatch, squares_runtime())


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("flags", [["--size", 320], ["--tile", 128, "--no-pictures"]])
def test_the_command_counts_each_object_once_in_every_format(flight, tmp_path, capsys, flags):
    still = tmp_path / "still.png"
    cv2.imwrite(str(still), next(read_video(flight)).image)
    again, out = write(tmp_path / "again.mp4", flight.read_bytes()), tmp_path / "out"
    formats = ["--format", "csv", "--format", "visdrone", "--format", "coco"]
    assert cli("detect", "m.pth", again, still, flight, "--track", "--out", out, *formats, *flags) == 0
    printed = capsys.readouterr().out
    assert "35 objects in 49 frames" in printed and printed.count("Looking at") == 1
    expected = [(again, "red", 7), (again, "blue", 7), (still, "red", 3), (still, "blue", 4)]
    expected += [(flight, "red", 7), (flight, "blue", 7)]
    assert [tuple(row.values()) for row in table(out / "counts.csv")] == [tuple(map(str, e)) for e in expected]
    rows = [row for row in table(out / "results.csv") if row["file"] == str(flight)]
    places = {(row["id"], row["class"], round(float(row["y1"]) / 10)) for row in rows}
    assert sorted(int(id) for id, *_ in places) == list(range(1, 15))
    mot = np.loadtxt(next(out.rglob("pan.txt")), delimiter=",")
    assert mot[:, :2].tolist() == [[int(row["frame"]), int(row["id"])] for row in rows]
    assert [each["track_id"] for each in json.loads((out / "results.json").read_text())[-len(mot) :]] == [
        *mot[:, 1]
    ]
    assert [len(list(read_video(path))) for path in out.rglob("pan.mp4")] == ([24] if "--size" in flags else [])


def test_without_tracking_a_video_is_counted_frame_by_frame(flight, tmp_path, capsys):
    assert cli("detect", "m.pth", flight, "--out", tmp_path, "--format", "csv", "--no-pictures") == 0
    rows = table(tmp_path / "results.csv")
    assert f"{len(rows)} boxes in 24 frames" in capsys.readouterr().out and "id" not in rows[0]
    counts = {(row["file"], row["class"]): int(row["count"]) for row in table(tmp_path / "counts.csv")}
    assert counts == Counter((f"{flight}#{row['frame']}", row["class"]) for row in rows)


def test_python_streams_and_tracks(flight):
    detector = Detector("m.pth", size=320)
    streamed, tracked = list(detector.stream(flight)), list(detector.track(flight))
    for results in (streamed, tracked):
        assert [(each.frame, each.seconds) for each in results] == [(n + 1, n / 30) for n in range(24)]
        assert results[4].boxes == pytest.approx(detector(results[4].image).boxes, abs=1.5)
    for between, looked_at in zip(tracked[1::2], streamed[1::2]):
        inner = [each[(each.boxes[:, 0] > 21) & (each.boxes[:, 2] < 299)].boxes for each in (between, looked_at)]
        assert np.sort(inner[0], axis=0) == pytest.approx(np.sort(inner[1], axis=0), abs=1.5)
    assert count_objects(tracked) == dict(red=7, blue=7) and streamed[0].ids is None
    assert tracked[3].to_supervision().tracker_id.tolist() == [each["id"] for each in tracked[3].to_dicts()]
    assert (tracked[3].picture() != streamed[3].picture()).any()
    assert count_objects(Detector("m.pth", classes=["red"]).track(flight, images=False)) == dict(red=7)
    assert not count_objects(detector.track(flight, conf=0.95))


def test_the_network_sees_every_second_frame_unless_asked(flight, monkeypatch):
    seen, call = [], SquaresRuntime.__call__
    monkeypatch.setattr(SquaresRuntime, "__call__", lambda *args: seen.append(len(args[1])) or call(*args))
    for every_frame, expected in ((False, 13), (True, 24)):  # the last frame is always seen
        seen.clear()
        assert count_objects(Detector("m.pth").track(flight, every_frame=every_frame)) == dict(red=7, blue=7)
        assert sum(seen) == expected


def test_a_cut_video_is_tracked_as_far_as_it_goes(flight, tmp_path, capsys):
    cut = write(tmp_path / "cut.mp4", flight.read_bytes()[: flight.stat().st_size // 2])
    assert "cut.mp4" in failure(capsys, "detect", "m.pth", cut, "--track", "--out", tmp_path / "out")
    assert 7 <= sum(int(row["count"]) for row in table(tmp_path / "out/counts.csv")) < 14
    for method in (Detector("m.pth").stream, Detector("m.pth").track):
        results = []
        with pytest.raises(AerodetError, match=r"cut\.mp4"):
            results.extend(method(cut))
        assert len(results) == len(list(read_video(tmp_path / "out/pictures/cut.mp4")))


def test_tracking_is_refused_where_it_cannot_work(flight, tmp_path, capsys):
    command = ["detect", "m.pth", "--track", "--out", tmp_path / "out"]
    assert "holds no video" in failure(capsys, *command[:2], write(tmp_path / "a.jpg", ""), *command[2:])
    assert "--as-tested" in failure(capsys, *command[:2], flight, *command[2:], "--as-tested")
    assert "without --track" in failure(capsys, *command[:2], flight, *command[3:], "--every-frame")


def test_tracking_imports_neither_pytorch_nor_a_tracker(flight, tmp_path):
    code = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import squares
from aerodet.cli import main
from aerodet.inference import detector
detector.load_runtime = lambda *_: squares.squares_runtime()
main(["detect", "m.onnx", {str(flight)!r}, "--track", "--out", {str(tmp_path)!r}])
print({{"torch", "mmengine", "supervision", "scipy"}} & set(sys.modules))
"""
    assert python(code).splitlines()[-2:] == [f"14 objects in 24 frames, saved in {tmp_path}", "set()"]
