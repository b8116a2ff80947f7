import os

import cv2
import pytest

from tests.support.flights import counting_predictor, rows
from tests.support.painted import paint, predictor
from tfdefect.media.video import frame_rate, read_frames


def film(path, frames=12, codec="HFYU", rate=4):
    """Lossless by default. In frame `n` the defect is at x = n."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), rate, (96, 64))
    for number in range(frames):
        writer.write(paint((96, 64), (1, number, 40, number + 8, 48, 0.8))[..., ::-1].copy())
    writer.release()
    return path


def sightings(inspection):
    return [(result.frame, result.seconds, result.findings[0].box[0]) for result in inspection if result.examined]


@pytest.mark.parametrize("name", ["line.avi", "línea 100%d.mkv"])
def test_frames_get_rows_and_an_annotated_video(tmp_path, name):
    inspection = predictor().predict(film(tmp_path / name), tmp_path / "out", every=2, annotate=True)
    assert sightings(inspection) == [(number, number / 4, number) for number in range(0, 12, 2)]
    assert inspection.unexamined == 0
    annotated = tmp_path / f"out/annotated/{name}.mp4"
    assert (len(list(read_frames(annotated))), frame_rate(annotated)) == (6, 2)
    assert "<image" not in (tmp_path / "out/cvat.xml").read_text()


@pytest.mark.parametrize("name", ["line.avi", "line.mkv"])
def test_a_video_that_is_cut_short_says_so(tmp_path, name):
    path = film(tmp_path / name)
    os.truncate(path, int(path.stat().st_size * 0.6))
    for _ in range(2):
        *frames, last = predictor().predict(path, tmp_path / "out", annotate=True)
        assert [result.frame for result in frames] == list(range(len(frames)))
        assert 3 < len(frames) < 9
        assert last.status == "unreadable"
        assert f"only {len(frames)} of its 12 frames" in last.note


def test_an_interrupted_video_continues_at_its_frame(tmp_path):
    path = film(tmp_path / "line.avi")
    with pytest.raises(KeyboardInterrupt):
        counting_predictor(stop_after=5)[0].predict(path, tmp_path / "out")
    assert rows(tmp_path / "out/photos.csv")[-1]["note"] == "the job stopped before frame 5"
    model, seen = counting_predictor()
    assert sightings(model.predict(path, tmp_path / "out")) == [(number, number / 4, number) for number in range(12)]
    assert len(seen) == 7


@pytest.mark.parametrize("suffix", ["ts", "m2ts", "mpg"])
def test_a_stream_without_a_length_never_passes_as_complete(tmp_path, suffix):
    path = film(tmp_path / f"line.{suffix}", 60, "mpg2", 25)
    *_, last = predictor().predict(path, every=10)
    assert last.examined and "may be incomplete" in last.note
    os.truncate(path, path.stat().st_size - 101)
    *_, last = predictor().predict(path, every=10)
    assert "may be incomplete" in last.note if suffix == "mpg" else last.status == "unreadable"
