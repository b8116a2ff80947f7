import os
import resource
import signal

import numpy as np
import pytest

from tests.support.flights import counting_predictor, rows
from tests.support.painted import predictor
from tests.support.videos import film, pan
from tfdefect.cli.main import main
from tfdefect.errors import UserError
from tfdefect.media.video import read_frames


def sightings(inspection):
    return [(result.frame, result.seconds, result.findings[0].box[0]) for result in inspection if result.examined]


@pytest.mark.parametrize("name", ["line.avi", "línea 100%d.mkv"])
def test_frames_get_rows_and_an_annotated_video(tmp_path, name):
    inspection = predictor().predict(film(tmp_path / name), tmp_path / "out", every=2, annotate=True)
    assert sightings(inspection) == [(number, number / 4, number) for number in range(0, 12, 2)]
    assert inspection.unexamined == 0
    annotated = tmp_path / f"out/annotated/{name}.mp4"
    assert [frame.seconds for frame in read_frames(annotated)] == [number / 2 for number in range(6)]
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
        assert f"{len(frames)} frames could be read" in last.note


def test_an_interrupted_video_continues_at_its_frame(tmp_path):
    path = film(tmp_path / "line.avi")
    with pytest.raises(KeyboardInterrupt):
        counting_predictor(stop_after=5)[0].predict(path, tmp_path / "out")
    assert rows(tmp_path / "out/photos.csv")[-1]["note"] == "the job stopped before frame 5"
    model, seen = counting_predictor()
    assert sightings(model.predict(path, tmp_path / "out")) == [(number, number / 4, number) for number in range(12)]
    assert len(seen) == 7


def test_the_exit_code_says_whether_all_of_each_video_was_examined(tmp_path, monkeypatch):
    monkeypatch.setattr("tfdefect.api.predict.load", lambda *_, **__: predictor())
    os.truncate(cut := pan(tmp_path / "cut.mkv", live="1"), cut.stat().st_size * 2 // 3)
    whole = pan(tmp_path / "trimmed.mp4", range(-6, 34)), pan(tmp_path / "sound.mkv", sound=3)
    for path, status in {cut: "unreadable", pan(tmp_path / "two.mkv", streams=2): "not examined"}.items():
        assert main(["predict", "model", str(path), "--out", str(tmp_path / path.stem), "--every", "100"]) == 1
        assert rows(tmp_path / path.stem / "photos.csv")[-1]["status"] == status
    assert main(["predict", "model", *map(str, whole), "--out", str(tmp_path / "whole"), "--every", "100"]) == 0


def test_a_cut_video_may_be_copied_again_but_not_replaced_by_another(tmp_path):
    path, out = film(tmp_path / "line.avi"), tmp_path / "out"
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3])
    assert predictor().predict(path, out, annotate=True).unexamined == 1
    with pytest.raises(UserError, match="another flight"):
        predictor().predict(pan(path, codec="mpeg4"), out)
    path.write_bytes(whole)
    assert len(sightings(predictor().predict(path, out, annotate=True))) == 12
    assert len(list(read_frames(out / "annotated/line.avi.mp4"))) == 12


def test_an_annotated_video_that_could_not_be_written_whole_fails_the_job_and_a_rerun_mends_it(tmp_path, monkeypatch):
    path, out = pan(tmp_path / "line.mp4", range(100)), tmp_path / "out"
    predictor().predict(path, out)
    noise = np.random.default_rng(0).integers(0, 256, (100, 240, 320, 3), np.uint8)  # the largest output by far
    monkeypatch.setattr("tfdefect.flight.visualization.draw_result", lambda result, *_: noise[result.frame])
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, limits[1]))
    try:
        with pytest.raises(UserError, match=r"line\.mp4\.mp4 could not be written"):
            predictor().predict(path, out, annotate=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits), signal.signal(signal.SIGXFSZ, handler)
    assert not list((out / "annotated").iterdir())
    predictor().predict(path, out, annotate=True)
    assert len(list(read_frames(out / "annotated/line.mp4.mp4"))) == 100


def test_a_video_whose_hole_was_mended_is_examined_from_its_start(tmp_path):
    path = film(tmp_path / "line.avi", 40)
    whole, middle = path.read_bytes(), path.stat().st_size // 2
    for content, unexamined in ((whole[:middle] + bytes(20_000) + whole[middle + 20_000 :], 1), (whole, 0)):
        path.write_bytes(content), os.utime(path, (0, 0))
        assert (inspection := predictor().predict(path, tmp_path / "out")).unexamined == unexamined
    assert sightings(inspection) == [(number, number / 4, number) for number in range(40)]
