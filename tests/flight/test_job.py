import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

from tests.support.flights import BROKEN, INSULATOR, counting_predictor, numbered_flight, rows, save, statuses
from tests.support.painted import dense, paint, predictor
from tfdefect import output_folder
from tfdefect.cli.main import main
from tfdefect.errors import UserError
from tfdefect.files import LOCK
from tfdefect.flight.merging import merge_shards
from tfdefect.limits import PRE_NMS_TOP_K
from tfdefect.metadata import Review
from tfdefect.threads import parallel_map, prefetch


def assert_same_summaries(first, second):
    for name in output_folder.SUMMARIES:
        assert (first / name).read_bytes() == (second / name).read_bytes(), name


def test_every_photo_gets_a_row_that_says_what_happened(tmp_path, monkeypatch, capsys):
    flight, out = tmp_path / "flight", tmp_path / "out"
    save(flight / "a/DJI_1.JPG", INSULATOR, BROKEN)
    save(flight / "b/DJI_1.JPG", INSULATOR, (*BROKEN[:5], 0.02))
    save(flight / "large.png", BROKEN, size=(384, 256))
    Image.effect_noise((96, 64), 50).save(flight / "cut.jpg")
    os.truncate(flight / "cut.jpg", 1500)
    for name in ("empty.jpg", "phone.HEIC", "a/DJI_1.DNG", "log.txt", "._large.png", "empty.mp4"):
        (flight / name).touch()
    (flight / "dangling.jpg").symlink_to("nowhere.jpg")
    (flight / "loop").symlink_to(flight)
    os.mkfifo(flight / "pipe.jpg")
    monkeypatch.setattr("tfdefect.api.predict.load", lambda *_, **__: predictor())

    assert main(["predict", "model", str(flight), "--out", str(out)]) == 1
    unreadable = ("cut.jpg", "dangling.jpg", "empty.jpg", "empty.mp4", "phone.HEIC", "pipe.jpg")
    examined = {"a/DJI_1.JPG": "findings", "b/DJI_1.JPG": "no findings", "large.png": "findings"}
    assert statuses(out) == examined | dict.fromkeys(unreadable, "unreadable")
    photos = {row["photo"]: row for row in rows(out / "photos.csv")}
    assert [photos[name]["view"] for name in ("a/DJI_1.JPG", "large.png", "cut.jpg")] == ["whole", "whole+tiles", ""]
    assert [photos[name]["findings"] for name in ("a/DJI_1.JPG", "b/DJI_1.JPG", "cut.jpg")] == ["1", "0", ""]
    assert "Not examined: cut.jpg: cut short" in capsys.readouterr().out
    assert [list(row.values())[:7] for row in rows(out / "detections.csv")] == [
        ["a/DJI_1.JPG", "insulator", "0.9", "8.0", "8.0", "88.0", "30.0"],
        ["a/DJI_1.JPG", "broken", "0.8", "40.0", "40.0", "48.0", "48.0"],
        ["b/DJI_1.JPG", "insulator", "0.9", "8.0", "8.0", "88.0", "30.0"],
        ["large.png", "broken", "0.8", "40.0", "40.0", "48.0", "48.0"],
    ]
    assert main(["predict", "model", str(flight / "a"), "--out", str(tmp_path / "sound")]) == 0


@pytest.mark.parametrize("batch_size", [1, 4])
def test_results_stay_with_their_photos_around_unreadable_ones(tmp_path, batch_size):
    flight = numbered_flight(tmp_path, 14)
    for number in (0, 4, 5, 13):
        (flight / f"{number:02}.png").write_bytes(b"?")
    found = {
        result.photo: result.findings[0].box[0]
        for result in predictor(batch_size=batch_size).predict(flight)
        if result.findings
    }
    assert found == {f"{number:02}.png": number for number in (1, 2, 7, 8, 10, 11)}


def test_a_folder_that_cannot_be_listed_gets_a_row(tmp_path, monkeypatch):
    save(tmp_path / "open/1.png"), save(tmp_path / "shut/1.png")
    scandir = os.scandir

    def refusing(path):  # permissions do not bind root
        if str(path).endswith("shut"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert [(one.photo, one.status) for one in predictor().predict(tmp_path)] == [
        ("open/1.png", "not recognised"),
        ("shut", "unreadable"),
    ]


def test_files_folders_globs_and_arrays_mix_and_each_file_counts_once(tmp_path):
    flight = tmp_path / "line [7]"
    first = save(flight / "a/1.png")
    save(flight / "b/deep/2.png"), save(flight / "c/3.jpg")
    inspection = predictor().predict([first, flight / "a", f"{flight}/**/*.png", paint((96, 64), BROKEN)])
    assert [result.photo for result in inspection] == ["array 0", "a/1.png", "b/deep/2.png"]
    assert inspection.to_dataframe()[["photo", "class", "xmin"]].to_numpy().tolist() == [["array 0", "broken", 40]]
    assert inspection.photos_dataframe()["findings"].tolist() == [1, 0, 0]
    assert "<td>b/deep/2.png</td>" in inspection._repr_html_()
    assert len(predictor().predict(np.zeros((2, 8, 8, 3), np.uint8))) == 2


def test_a_name_that_is_not_utf8_is_still_examined(tmp_path):
    save(tmp_path / "flight" / os.fsdecode(b"mast\xe9.png"), BROKEN)
    predictor().predict(tmp_path / "flight", tmp_path / "out", annotate=True)
    assert statuses(tmp_path / "out") == {"mast\\xe9.png": "findings"}


@pytest.mark.parametrize(
    ("photos", "options", "message"),
    [
        ("absent.jpg", {}, "no such file"),
        ("*.absent", {}, "no photo or video"),
        ([], {}, "No photos"),
        (np.zeros((8, 8, 3)), {}, "not float64"),
        (np.zeros((8, 8), np.uint8), {}, r"not uint8 \[8, 8\]"),
        (paint((8, 8)), {"threshold": 50}, "from 0 to 1"),
        (paint((8, 8)), {"threshold": {"nest": 0.5}}, "not a class"),
        (paint((8, 8)), {"shard": (0, 2)}, "no 0/2"),
        (paint((8, 8)), {"every": 0}, "1 or more"),
    ],
)
def test_bad_requests_are_refused(photos, options, message):
    with pytest.raises(UserError, match=message):
        predictor().predict(photos, **options)


def test_thresholds_can_be_changed_by_class():
    (result,) = predictor().predict(paint((96, 64), INSULATOR, (*BROKEN[:5], 0.2)), threshold={"broken": 0.1})
    assert [found.name for found in result.detections] == ["insulator", "broken"]


def test_a_photo_whose_defect_was_crowded_out_does_not_pass():
    (result,) = predictor(max_detections=1).predict(paint((96, 64), INSULATOR, BROKEN))
    assert result.status == "not examined"
    assert "crowded out" in result.note


def test_a_defect_beyond_the_candidates_does_not_pass():
    boxes = np.float32([[5, 5, 60, 20]] * PRE_NMS_TOP_K + [[10, 10, 14, 14]])
    scores = np.float32([[0.8, 0]] * PRE_NMS_TOP_K + [[0, 0.6]])
    (result,) = predictor(lambda _: (boxes[None], scores[None])).predict(paint((96, 64)))
    assert (result.status, len(result.detections)) == ("not examined", 1)


def test_a_defect_beyond_the_merged_detections_does_not_pass(monkeypatch):
    photo = paint((192, 128), (0, 78, 52, 94, 62, 0.9), (1, 10, 10, 15, 15, 0.4))  # four tiles see the insulator
    assert [result.status for result in predictor(max_detections=3).predict(photo)] == ["findings"]
    monkeypatch.setattr("tfdefect.inference.views.viewer.MERGE_TOP_K", 3)
    assert [result.status for result in predictor(max_detections=3).predict(photo)] == ["not examined"]


def test_raw_files_other_videos_and_links_to_nothing_are_unreadable(tmp_path):
    save(tmp_path / "v.jpg"), save(tmp_path / "preview.NEF")
    (tmp_path / "v.h264").touch()
    (tmp_path / "card").symlink_to("unmounted")
    found = {result.photo: result.status for result in predictor().predict(tmp_path)}
    assert found == {"v.jpg": "not recognised"} | dict.fromkeys(["card", "preview.NEF", "v.h264"], "unreadable")


def test_a_model_that_gives_nan_passes_no_photo(tmp_path):
    broken = predictor(lambda images: [values * np.nan for values in dense(images)])
    with pytest.raises(UserError, match="not finite"):
        broken.predict(numbered_flight(tmp_path / "flight", 2), tmp_path / "out")
    assert set(statuses(tmp_path / "out").values()) == {"not examined"}


def test_an_interrupted_job_continues_where_it_stopped(tmp_path):
    flight = numbered_flight(tmp_path / "flight", 9)
    with pytest.raises(KeyboardInterrupt, match="same command"):
        counting_predictor(stop_after=4)[0].predict(flight, tmp_path / "out")
    assert [status == "not examined" for status in statuses(tmp_path / "out").values()] == [False] * 4 + [True] * 5
    model, seen = counting_predictor()
    model.predict(flight, tmp_path / "out")
    assert len(seen) == 5
    model.predict(flight, tmp_path / "unbroken")
    assert_same_summaries(tmp_path / "out", tmp_path / "unbroken")


KILLED = """
import os, signal, sys
from tests.support.painted import dense, predictor
from tfdefect.files import LOCK
from tfdefect.flight import journal
journal.COMMIT_SECONDS = 0
calls = iter(range(100))
run = lambda images: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 3 else dense(images)
predictor(run, batch_size=1).predict(*sys.argv[1:])
"""


def test_a_killed_job_leaves_no_stale_table_and_continues(tmp_path):
    flight, out = numbered_flight(tmp_path / "flight", 1), tmp_path / "out"
    model, seen = counting_predictor()
    model.predict(flight, out)
    numbered_flight(flight, 8)
    killed = subprocess.run([sys.executable, "-c", KILLED, flight, out], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    assert not (out / "photos.csv").exists()
    seen.clear()
    model.predict(flight, out)
    assert len(seen) == 4
    model.predict(flight, tmp_path / "unbroken")
    assert_same_summaries(out, tmp_path / "unbroken")


def test_a_second_run_takes_new_changed_and_unreadable_files_but_not_its_own_pictures(tmp_path):
    out = numbered_flight(tmp_path, 3) / "out"
    for name in ("mended.png", "removed.png"):
        (tmp_path / name).touch()
    predictor().predict(tmp_path, out, annotate=True)
    (tmp_path / "removed.png").unlink()
    for name in ("00.png", "mended.png", "new.png"):
        save(tmp_path / name, BROKEN)
    model, seen = counting_predictor()
    model.predict([tmp_path, f"{tmp_path}/**/*"], out)
    assert len(seen) == 3
    assert statuses(out) == dict.fromkeys(["00.png", "01.png", "02.png", "mended.png", "new.png"], "findings")


def test_other_results_are_never_overwritten_or_mixed_in(tmp_path):
    flight, out = numbered_flight(tmp_path / "flight", 2), tmp_path / "out"
    for name in ("one.onnx", "two.onnx"):
        (tmp_path / name).write_text(name)
    model = replace(predictor(), source=tmp_path / "one.onnx")
    model.predict(flight, out)
    before = (out / "photos.csv").read_bytes()
    attempts = {
        "differ: thresholds": lambda: model.predict(flight, out, threshold=0.9),
        "differ: weights": lambda: replace(model, source=tmp_path / "two.onnx").predict(flight, out),
        "differ: root": lambda: model.predict(numbered_flight(tmp_path / "other", 2), out),
        "includes 01.png": lambda: model.predict(flight / "00.png", out),
    }
    for message, attempt in attempts.items():
        with pytest.raises(UserError, match=message):
            attempt()
    with FileLock(out / LOCK), pytest.raises(UserError, match="in use"):
        model.predict(flight, out)
    (out / output_folder.JOURNAL).write_text("damaged" * 100)
    with pytest.raises(UserError, match="not a database"):
        model.predict(flight, out)
    (out / output_folder.JOURNAL).unlink()
    with pytest.raises(UserError, match="would be overwritten"):
        model.predict(flight, out)
    assert (out / "photos.csv").read_bytes() == before


def test_merged_shards_equal_one_job(tmp_path):
    flight, shards = numbered_flight(tmp_path / "flight", 8), [tmp_path / f"shard{index}" for index in (1, 2, 3)]
    sizes = [len(predictor().predict(flight, out, shard=(index, 3))) for index, out in enumerate(shards, 1)]
    assert sizes == [3, 3, 2]
    predictor().predict(flight, tmp_path / "single")
    for _ in range(2):
        assert main(["merge", *map(str, reversed(shards)), "--out", str(tmp_path / "merged")]) == 0
    assert_same_summaries(tmp_path / "merged", tmp_path / "single")
    assert [(tmp_path / "merged" / row["crop"]).is_file() for row in rows(tmp_path / "merged/detections.csv")] == [
        True
    ] * 5


def test_no_photo_is_lost_between_shards(tmp_path):
    flight, first, second = numbered_flight(tmp_path / "flight", 4), tmp_path / "first", tmp_path / "second"
    predictor().predict(flight, first, shard=(1, 2))
    with pytest.raises(KeyboardInterrupt):
        counting_predictor(stop_after=1)[0].predict(flight, second, shard=(2, 2))
    assert merge_shards([first, second], tmp_path / "merged").unexamined == 1
    for given in ([first], [first, first]):
        with pytest.raises(UserError, match="Each of the 2 shards is needed once"):
            merge_shards(given, tmp_path / "merged")
    save(flight / "0.png")
    predictor().predict(flight, tmp_path / "later", shard=(2, 2))
    with pytest.raises(UserError, match="differ: contents, listing"):
        merge_shards([first, tmp_path / "later"], tmp_path / "merged")


def test_reading_runs_ahead_of_use_but_only_so_far():
    started = [threading.Event() for _ in range(20)]
    results = prefetch(parallel_map(lambda number: started[number].set() or number, range(20), workers=2))
    assert next(results) == 0
    assert started[3].wait(60)
    assert not started[4].is_set()
    assert list(results) == list(range(1, 20))


def test_doubtful_and_unrecognised_photos_do_not_pass_and_their_candidates_reach_the_tables(tmp_path):
    flight, out = tmp_path / "flight", tmp_path / "out"
    for name, objects in {
        "broken": [INSULATOR, BROKEN],
        "doubtful": [INSULATOR, (*BROKEN[:5], 0.2)],
        "sky": [],
        "sound": [INSULATOR, (*BROKEN[:5], 0.08)],
    }.items():
        save(flight / f"{name}.png", *objects)
    model = predictor(review=Review(threshold=0.1, max_passed=0.039, photos=76))
    summary = str(model.predict(flight, out))
    assert list(statuses(out).values()) == ["findings", "review", "not recognised", "no findings"]
    assert "1 with findings, 1 to review, 1 not recognised, 1 without findings" in summary and "at most 4%" in summary
    assert [rows(out / "photos.csv")[1][key] for key in ("findings", "candidates", "best_score")] == ["0", "1", "0.2"]
    (candidate,) = (row for row in rows(out / "detections.csv") if row["review"] == "True")
    assert candidate["photo"] == "doubtful.png" and (out / candidate["crop"]).is_file()
    assert 'label="broken"' in (out / "cvat.xml").read_text().partition("doubtful.png")[2]
    assert predictor(untrained_classes=("broken",)).predict(paint((96, 64), INSULATOR))[0].status == "not recognised"
    assert model.predict(flight / "broken.png", threshold=0.85)[0].status == "review"
    assert predictor().predict(flight / "sound.png")[0].status == "review"  # stored without a review threshold
    assert predictor(defect_classes=("insulator", "broken")).predict(flight / "sky.png")[0].status == "no findings"
