import os
import resource
from fractions import Fraction

import av
import numpy as np
import pytest

from aerodet.errors import AerodetError
from aerodet.inference.sources import is_video
from aerodet.media.pixels import PixelRules
from aerodet.media.video import Timing, VideoFrame, VideoWriter, read_video
from helpers import write, write_picture

TICK = Fraction(1, 1000)


def picture(number, width=96, height=64):
    """Noise, but for a flat corner whose colour tells the frame."""
    image = np.random.default_rng(number).integers(256, size=(height, width, 3), dtype=np.uint8)
    image[:32, :32] = (3 * number, 200, 40)
    return image


def film(path, times, format=None, codec="libx264", rotation=0):
    with av.open(os.fspath(path), "w", format=format) as container:
        stream = container.add_stream(codec, 25, {"g": "10"})
        stream.width, stream.height, stream.codec_context.time_base = 96, 64, TICK
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(picture(number), format="bgr24")
            frame.pts, frame.time_base = time, TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def copy_of(source, target):
    frames = list(read_video(source))
    with VideoWriter(target, frames[0]) as writer:
        for frame in frames:
            writer(frame.image, frame.timing)
    return target


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.MTS", os.fsdecode(b"x:%d caf\xe9.mov")])
def test_a_copy_is_h264_with_the_sources_colours_and_uneven_timing(name, tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).choice([40, 80, 400], 19)]).tolist()
    source = film(tmp_path / name, times)
    copy = copy_of(source, tmp_path / f"copy {name}.mp4")
    with av.open(str(copy)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        frames = list(container.decode(video=0))
    assert [1000 * frame.time for frame in frames] == pytest.approx(times)
    colours = np.array([frame.to_ndarray(format="bgr24")[12, 12] for frame in frames], int)
    decoded = np.array([frame.image[12, 12] for frame in read_video(source)], int)
    assert np.abs(decoded - [(3 * number, 200, 40) for number in range(20)]).max() <= 8
    assert np.abs(colours - decoded).max() <= 8
    assert copy.read_bytes().index(b"moov") < copy.read_bytes().index(b"mdat")


def test_frames_that_an_edit_list_hides_are_not_missed(tmp_path):
    assert len(list(read_video(film(tmp_path / "a.mp4", range(-280, 800, 40))))) == 20


def test_joined_recordings_run_on(tmp_path):
    part = film(tmp_path / "part.ts", range(0, 400, 40)).read_bytes()
    timings = [frame.timing for frame in read_video(write(tmp_path / "a.ts", part * 2))]
    assert [timing.start * timing.tick for timing in timings] == [Fraction(number, 25) for number in range(20)]


def test_frames_are_turned_as_a_player_shows_them(tmp_path):
    (frame,) = read_video(film(tmp_path / "a.mp4", [0], rotation=-90))
    assert frame.image.shape == (96, 64, 3) and frame.image[12, -12] == pytest.approx((0, 200, 40), abs=8)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_reading_goes_on_past_damage_and_reports_it(suffix, tmp_path):
    data = bytearray(film(tmp_path / f"whole{suffix}", range(0, 2400, 40)).read_bytes())
    data[len(data) // 3 : len(data) // 3 + 6000] = bytes(6000)
    frames = []
    with pytest.raises(AerodetError, match="is damaged"):
        frames.extend(read_video(write(tmp_path / f"a{suffix}", bytes(data))))
    assert len(frames) >= 45 and frames[-1].image[12, 12] == pytest.approx((177, 200, 40), abs=8)
    assert frames[-1].timing.start * frames[-1].timing.tick == Fraction(2360, 1000)


def test_raw_counts_follow_the_pixel_range(tmp_path):
    counts = np.tile(np.arange(7000, 7256, dtype=np.uint16), (16, 1))
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=256, height=16, pix_fmt="gray16le")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(counts, format="gray16le")) + stream.encode())
    (frame,) = read_video(tmp_path / "a.mkv", PixelRules((7000, 7255)))
    assert frame.image[0, :, 1].tolist() == list(range(256))


def test_odd_and_changing_sizes_are_written(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", VideoFrame(picture(0, 95, 63), Timing(0, 40, TICK), 1)) as writer:
        writer(picture(0, 95, 63), Timing(0, 40, TICK))
        writer(picture(1, 190, 126), Timing(40, 40, TICK))
    assert [frame.image.shape for frame in read_video(tmp_path / "a.mp4")] == [(64, 96, 3)] * 2


@pytest.mark.parametrize("share", [0.2, 0.999])
def test_a_failed_write_is_an_error_and_leaves_no_file(share, tmp_path):
    source = film(tmp_path / "a.mp4", range(0, 2400, 40))
    size, limits = copy_of(source, tmp_path / "b.mp4").stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size * share), limits[1]))
    try:
        with pytest.raises(AerodetError, match=r"c\.mp4: cannot write"):
            copy_of(source, tmp_path / "c.mp4")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(os.listdir(tmp_path)) == ["a.mp4", "b.mp4"]


def test_a_file_with_an_unknown_suffix_is_known_by_its_content(tmp_path):
    image = write_picture(tmp_path / "a.jpg").rename(tmp_path / "a.dat")
    files = film(tmp_path / "b.dat", [0, 40], "mp4"), image, write(tmp_path / "c.txt", "text\n" * 999)
    assert [is_video(path) for path in files] == [True, False, False]
