"""Positions from the `.SRT` files of DJI's drones."""

import pytest

from tfdefect.media.position import Position, read_video_positions

CUES = {
    "brackets": (
        '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2027-01-04 10:00:05.123\n[iso: 100] [shutter: 1/640.0] '
        "[latitude: -33.5] [longitude: 151.25] [rel_alt: 30.500 abs_alt: 120.0] </font>"
    ),
    "misspelt": "2027-01-04 10:00:05,123,456\n[latitude : -33.5] [longtitude : 151.25] [altitude: 120.0]",
    "longitude first": "HOME(151.2000,-33.4000) 2027.01.04 10:00:05\nGPS(151.2500,-33.5000,18) BAROMETER:30.5",
    "matrice": "2027.01.04 10:00:05\nGPS(-33.5000,151.2500,0.0M) BAROMETER:30.5M",
}


def positions(folder, *cues, suffix=".SRT", encode=str.encode):
    text = "".join(f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{cue}\n\n" for n, cue in enumerate(cues))
    (folder / f"clip{suffix}").write_bytes(encode(text))
    return read_video_positions(folder / "clip.MP4")


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
@pytest.mark.parametrize("layout", CUES)
def test_each_layout(tmp_path, layout, encode):
    position = positions(tmp_path, CUES[layout], encode=encode)(0.5)
    assert (position.latitude, position.longitude, position.time) == (-33.5, 151.25, "2027-01-04T10:00:05")


def test_a_frame_takes_its_own_cue_and_no_stale_or_empty_fix(tmp_path):
    cues = (f"[latitude: {north}] [longitude: {north}] [rel_alt: 3 abs_alt: 7]" for north in (0, 1, 2))
    position_at = positions(tmp_path, *cues, suffix=".srt")
    assert [position_at(seconds).latitude for seconds in (0.9, 1, 1.9, 2, 3.5, 9)] == [None, 1, 1, 2, 2, None]
    assert (position_at(1).altitude, position_at(1).height_above_takeoff) == (7, 3)


@pytest.mark.parametrize("encode", [str.encode, lambda text: b"\xff\xfe\x81"])
def test_other_subtitles_are_named_and_give_no_position(tmp_path, caplog, encode):
    assert positions(tmp_path, "Tower 7", encode=encode)(0) == Position()
    assert "clip.SRT" in caplog.text
