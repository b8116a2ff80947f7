import os

import av
import cv2
import numpy as np
import pytest

from tests.support.videos import pan
from tfdefect.errors import PartlyRead, UserError
from tfdefect.media.video import Frame, read_frames, write_frames

CODECS = {"mp4": "libx264", "mkv": "libx264", "ts": "libx264", "m2ts": "libx264", "avi": "mpeg4"}
VARIABLE_RATE = [*range(10), 25, 26, 50, 75]


def frames_and_error(path):
    frames = []
    with pytest.raises(UserError) as error:
        for frame in read_frames(path):
            frames.append(frame)
    return frames, error.value


@pytest.mark.parametrize("suffix", CODECS)
def test_a_variable_rate_and_a_longer_sound_track_are_no_damage(tmp_path, suffix):
    frames = list(read_frames(pan(tmp_path / f"a.{suffix}", VARIABLE_RATE, CODECS[suffix], sound=5)))
    assert [frame.number for frame in frames] == list(range(len(VARIABLE_RATE)))
    assert [frame.seconds for frame in frames] == pytest.approx([tick / 25 for tick in VARIABLE_RATE], abs=0.002)


def test_a_clip_trimmed_without_re_encoding_is_whole(tmp_path):
    """Its edit list hides the frames before time 0, which are there only for the others to refer to."""
    assert len(list(read_frames(pan(tmp_path / "a.mp4", range(-6, 34))))) == 34


@pytest.mark.parametrize("damage", ["cut", "zeros"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", {}),
        ("a.mkv", {"live": "1"}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.wmv", {"codec": "wmv2"}),
        ("a.ts", {}),
        ("a.m2ts", {}),
        ("a.mpg", {"codec": "mpeg2video"}),
    ],
)
def test_a_video_that_lost_its_end_says_so_whether_it_states_a_length_or_not(tmp_path, name, options, damage):
    path = pan(tmp_path / name, **options)
    whole = path.read_bytes()
    assert len(list(read_frames(path))) == 40
    for share in (0.61, 0.73):
        kept = whole[: int(share * len(whole)) | 1]
        path.write_bytes(kept.ljust(len(whole), b"\0") if damage == "zeros" else kept)
        frames, error = frames_and_error(path)
        assert 0 < len(frames) < 40 and f"{name}: cut short or damaged" in str(error)


def test_frames_after_damage_are_read_from_the_next_key_frame(tmp_path):
    path = pan(tmp_path / "a.mp4")
    whole = {frame.seconds: frame.pixels for frame in read_frames(path)}
    with av.open(str(path)) as container:
        key_frame = [packet.pos for packet in container.demux() if packet.is_keyframe][1]
    with path.open("r+b") as file:
        file.seek(key_frame)
        file.write(bytes(600))
    frames, _ = frames_and_error(path)
    assert len(frames) < 40 and frames[-1].seconds == max(whole)
    assert all(np.array_equal(frame.pixels, whole[frame.seconds]) for frame in frames)


def test_a_second_stream_is_reported_after_the_first(tmp_path):
    frames, error = frames_and_error(pan(tmp_path / "a.mkv", streams=2))
    assert len(frames) == 40 and isinstance(error, PartlyRead) and "2 video streams" in str(error)


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_frames_are_upright_as_opencv_shows_them(tmp_path, rotation):
    path = pan(tmp_path / "a.mp4", range(2), rotation=rotation)
    shown = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert np.abs(next(read_frames(path)).pixels.astype(int) - shown).mean() < 2


def test_a_playlist_named_like_a_video_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pan(tmp_path / "other.ts")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
    frames, error = frames_and_error(tmp_path / "a.mp4")
    assert not frames and "not a readable video" in str(error)


def test_written_frames_keep_their_times_and_an_odd_size(tmp_path):
    times = [0, 0.04, 1.5, 1.533]
    write_frames(tmp_path / "a.mp4", (Frame(0, time, np.full((33, 51, 3), 90, np.uint8)) for time in times))
    frames = list(read_frames(tmp_path / "a.mp4"))
    assert [frame.seconds for frame in frames] == pytest.approx(times)
    assert frames[-1].pixels.shape == (33, 51, 3) and np.abs(frames[-1].pixels.astype(int) - 90).max() < 4


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's device that is always full")  # noqa: PTH110
def test_a_full_disk_is_an_error(tmp_path):
    (tmp_path / "a.mp4").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        write_frames(tmp_path / "a.mp4", read_frames(pan(tmp_path / "source.mp4")))


def test_a_transport_stream_cut_at_a_disk_block_or_split_between_key_frames_says_so(tmp_path):
    path = pan(tmp_path / "a.ts")
    whole = path.read_bytes()
    with av.open(str(path)) as container:
        fifth = [packet.pos for packet in container.demux()][4]
    path.write_bytes(whole[: 3 * 4096])  # a multiple of the other packet size, 192
    assert "cut short" in str(frames_and_error(path)[1])
    path.write_bytes(whole[fifth:])
    frames, error = frames_and_error(path)
    assert isinstance(error, PartlyRead) and f"{36 - len(frames)} frames before its first key frame" in str(error)
