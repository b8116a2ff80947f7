"""From marks to a data set, and picking photos to label."""

import json
import shutil

import numpy as np
import pytest

import tfdefect
from tests.support.demo_flights import oracle
from tests.support.flights import INSULATOR, rows, save
from tests.support.label_files import Sample, make
from tests.support.painted import predictor
from tests.support.videos import film
from tfdefect.cli.main import main
from tfdefect.config.sections import DataSettings
from tfdefect.datasets.prepare import prepare_for_training
from tfdefect.errors import UserError
from tfdefect.flight.labelling.picking import farthest_first
from tfdefect.flight.labelling.training_data import outside

SIZE = (384, 256)
BOXES = {"real": (40, 160, 64, 184), "false": (300, 40, 324, 64), "unsure": (320, 200, 344, 224)}


@pytest.fixture
def inspection(tmp_path):
    defects = [(1, *box, score) for box, score in zip(BOXES.values(), (0.8, 0.7, 0.6), strict=True)]
    save(tmp_path / "flight/a.png", INSULATOR, *defects, size=SIZE)
    save(tmp_path / "flight/unseen.png", INSULATOR, (1, 200, 100, 224, 124, 0.5), size=SIZE)
    return predictor().predict(tmp_path / "flight", tmp_path / "out", tiles="off")


def judge(inspection, path, *verdicts):
    inspection.save_marks(path, dict(zip((defect.id for defect in inspection.defects), verdicts, strict=False)))
    return path


def add_mark(path, **fields):
    saved = json.loads(path.read_text())
    saved["marks"].append(saved["marks"][0] | fields)
    path.write_text(json.dumps(saved))


def taught_at(folder, *points):
    """What the only photo of a data set teaches about defects at each (x, y)."""
    dataset = tfdefect.load_dataset(folder)
    ((photo,),) = dataset.splits.values()
    objects, answers = photo.annotations, []
    for point in points:
        holds = ((objects.boxes[:, :2] <= point) & (point < objects.boxes[:, 2:])).all(axis=1)
        holds &= objects.labels == dataset.classes.index("broken")
        answers.append("defect" if (holds & ~objects.ignore).any() else "nothing" if holds.any() else "background")
    return answers


def test_rejected_boxes_teach_background_and_what_nobody_saw_does_not(inspection, tmp_path):
    marks = judge(inspection, tmp_path / "marks.json", *BOXES)
    assert main(["data", "from-marks", str(inspection.folder), str(marks), "--out", str(tmp_path / "new")]) == 0
    points = (50, 170), (310, 50), (330, 210), (200, 128), (80, 170)
    assert taught_at(tmp_path / "new", *points) == ["defect", "background", "nothing", "nothing", "background"]

    old = make(tmp_path / "old", [Sample(f"{number}.jpg", [("broken", [1, 1, 20, 20])]) for number in range(5)])
    merged = prepare_for_training([old, tmp_path / "new"])
    assert sorted(merged.classes) == ["broken", "insulator"]
    assert "new" in {photo.source for photo in merged.splits["train"]} - {one.source for one in merged.splits["val"]}


def test_a_photo_checked_whole_with_a_box_drawn_by_hand(inspection, tmp_path):
    marks = judge(inspection, tmp_path / "marks.json", "real", "false")
    add_mark(marks, id=inspection[0].key, verdict="checked", box=None)
    add_mark(marks, id="DRAWN", box=[150, 20, 170, 40])
    written = tfdefect.dataset_from_marks(inspection.folder, marks, tmp_path / "new")
    assert taught_at(written, (160, 30), (200, 128), (330, 210)) == ["defect", "background", "nothing"]
    assert str(written).startswith("1 photo(s), 1 of them checked whole: 2 real defect(s), and 1 rejected")


def test_a_repeated_box_is_one_label_and_a_large_rejected_one_vouches_for_little_more(tmp_path):
    boxes = (1, 20, 20, 60, 60, 0.8), (1, 32, 20, 72, 60, 0.7), (1, 200, 60, 320, 180, 0.6)
    save(tmp_path / "a.png", *boxes, size=SIZE)
    model = predictor(lambda images: (np.float32([boxes])[..., 1:5] / 4, np.float32([[[0, box[5]] for box in boxes]])))
    inspection = model.predict(tmp_path / "a.png", tmp_path / "out", tiles="off")
    marks = judge(inspection, tmp_path / "marks.json", "real", "false")
    written = tfdefect.dataset_from_marks(inspection.folder, marks, tmp_path / "new")
    assert taught_at(written, (25, 40), (68, 40), (160, 120), (140, 120)) == ["defect", *["background"] * 2, "nothing"]


def test_a_towers_photos_stay_on_one_side(tmp_path):
    flight = tfdefect.write_demo_flight(tmp_path / "flight", towers=3, photos=3, frames=0)
    tfdefect.pick_photos(oracle(flight).predict(flight, tmp_path / "out").folder, tmp_path / "picked")
    names = sorted(path.name for path in (tmp_path / "picked/photos").iterdir())
    data = make(tmp_path / "labelled", [Sample(name, [("nest", [1, 1, 9, 9])]) for name in names])  # none look alike
    for seed in range(4):
        validated = prepare_for_training(data, DataSettings(split_seed=seed)).splits["val"]
        assert [photo.name for photo in validated] in (names[:3], names[3:6], names[6:])


def test_of_two_files_the_later_mark_counts(inspection, tmp_path):
    first, second = judge(inspection, tmp_path / "1.json", "real"), judge(inspection, tmp_path / "2.json", "false")
    written = tfdefect.dataset_from_marks(inspection.folder, [second, first], tmp_path / "new")
    assert dict(written.verdicts) == {"false": 1}


def test_a_mark_finds_its_box_under_another_id_and_a_later_note_leaves_it(inspection, tmp_path):
    marks = judge(inspection, tmp_path / "marks.json", "false")
    add_mark(marks, id="ROUNDED", box=[40.1, 160, 64, 184], verdict="real", time="2100-01-01T00:00:00Z")
    add_mark(marks, verdict="", note="look again", time="1970-01-01T00:00:00Z", edited="2200-01-01T00:00:00Z")
    assert dict(tfdefect.dataset_from_marks(inspection.folder, marks, tmp_path / "new").verdicts) == {"real": 1}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"key": "ELSE", "id": "ELSE", "photo": "b.png"}, "such as b.png, are not of the flight"),
        ({"verdict": "maybe"}, r"marks\.json: not marks"),
        ({"id": "DRAWN", "class": "nest"}, "the class 'nest'"),
        ({"verdict": "unsure"}, "nothing to learn"),
    ],
)
def test_marks_that_cannot_be_used_write_nothing(inspection, tmp_path, fields, message):
    add_mark(marks := judge(inspection, tmp_path / "marks.json", "real"), **fields)
    with pytest.raises(UserError, match=message):
        tfdefect.dataset_from_marks(inspection.folder, marks, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_moved_flight_is_named_and_another_flight_is_refused(inspection, tmp_path):
    arguments = inspection.folder, judge(inspection, tmp_path / "marks.json", "real"), tmp_path / "new"
    moved = shutil.move(tmp_path / "flight", tmp_path / "moved")
    with pytest.raises(UserError, match="--photos"):
        tfdefect.dataset_from_marks(*arguments)
    with pytest.raises(UserError, match="not the file that was examined"):
        tfdefect.dataset_from_marks(*arguments, photos=save(tmp_path / "other/a.png").parent)
    assert tfdefect.dataset_from_marks(*arguments, photos=moved).photos == 1


@pytest.mark.parametrize("seed", range(10))
def test_what_is_ignored_is_exactly_the_rest_of_the_photo(seed):
    random, cover = np.random.default_rng(seed), np.zeros((30, 40), int)
    windows = np.sort(random.integers(0, (41, 31), (seed % 5, 2, 2)), axis=1).reshape(-1, 4).tolist()
    for left, top, right, bottom in windows:
        cover[top:bottom, left:right] = 1
    for left, top, right, bottom in (rest := list(outside(windows, (40, 30)))):
        cover[top:bottom, left:right] += 1
    assert (cover == 1).all() and len(rest) <= 4 * len(windows) + 1


def test_picking_prefers_doubt_skips_copies_and_includes_frames(tmp_path, capsys):
    flight = tmp_path / "flight"
    for name in ("doubtful", "doubtful-copy"):
        save(flight / f"{name}.png", INSULATOR, (1, 30, 30, 60, 60, 0.3), (1, 0, 40, 9, 49, 0.28))
    save(flight / "sure.png", INSULATOR, (1, 10, 30, 90, 60, 1.0)), film(flight / "clip.avi", frames=4)
    predictor().predict(flight, tmp_path / "out")
    assert main(["data", "pick", str(tmp_path / "out"), "--count", "99", "--out", str(tmp_path / "picked")]) == 0
    table = rows(tmp_path / "picked/picked.csv")
    assert [row["photo"].startswith("doubtful") for row in table] == [True] + [False] * (len(table) - 1)
    assert {path.name for path in (tmp_path / "picked/photos").iterdir()} == {row["copy"] for row in table}
    tasks = json.loads((tmp_path / "picked/label-studio.json").read_text())
    assert len(tasks) == len(table) and (tmp_path / "picked/cvat.xml").read_text().count("<image ") == len(table)
    frame = next(row for row in table if row["photo"] == "clip.avi")
    green = tfdefect.read_photo(tmp_path / "picked/photos" / frame["copy"])[44, :, 1]
    assert np.flatnonzero(green > 100)[0] == int(frame["frame"])
    with pytest.raises(UserError, match="own predictions"):
        tfdefect.load_dataset(tmp_path / "picked")


def test_farthest_first_by_worked_example():
    angles = np.radians([0, 5, 90, 80])
    points = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    assert farthest_first(points, np.array([1, 0.9, 0.3, 0.5]), 3) == [0, 3, 1]
