"""A results file is scored against the photos and classes that it means, or refused."""

import json

import pytest

import tfdefect
from tests.support.flights import BROKEN, INSULATOR, save
from tests.support.label_files import Sample, coco_labels, make, write
from tests.support.painted import predictor
from tfdefect.api.convert import convert_dataset
from tfdefect.errors import UserError
from tfdefect.evaluation import quick_score


def result(box, score=0.9, **keys):
    return {"bbox": [*box[:2], box[2] - box[0], box[3] - box[1]], "score": score, **keys}


def scored(folder, results):
    return tfdefect.evaluate(data=folder / "set", predictions=write(folder / "results.json", results))


def numbered(stems):
    return [Sample(f"{stem}.jpg", [("broken", [7 * index, 10, 7 * index + 6, 40])]) for index, stem in enumerate(stems)]


@pytest.mark.parametrize(
    "stems", [range(1, 13), range(12), [*range(2, 13), "tower"], [f"{n:04}" for n in range(8, 20)]]
)
def test_yolos_ids_are_stems_and_so_are_those_of_a_converted_set(tmp_path, stems):
    samples = numbered(stems)
    make(tmp_path / "set", samples, "yolo")
    ids = [int(sample.stem) if sample.stem.isdecimal() else sample.stem for sample in samples]
    results = [result(one.objects[0][1], image_id=id, category_id=1) for id, one in zip(ids, samples, strict=True)]
    assert scored(tmp_path, results).metrics["map50"] == pytest.approx(1)
    convert_dataset(tmp_path / "set", "coco", tmp_path / "coco")
    annotations = json.loads((tmp_path / "coco/all.json").read_text())["annotations"]
    assert scored(tmp_path, [one | {"score": 0.9} for one in annotations]).metrics["map50"] == pytest.approx(1)


def test_stems_that_are_valid_ids_of_other_photos_are_refused(tmp_path):
    samples = numbered(range(11, -1, -1))
    make(tmp_path / "set", samples)
    by_id = [result(one.objects[0][1], image_id=index, category_id=2) for index, one in enumerate(samples)]
    assert scored(tmp_path, by_id).metrics["map50"] == pytest.approx(1)
    with pytest.raises(UserError, match="only if image_id is the photo's file name"):
        scored(tmp_path, [one | {"image_id": 11 - one["image_id"]} for one in by_id])


@pytest.mark.parametrize(
    ("ids", "theirs", "message"),
    [
        ((0, 1, 2), (1, 2), "count classes from 1, and the labels from 0"),
        ((0, 1), (1, 2), "count classes from 1, and the labels from 0"),
        ((1, 2, 3), (0, 1), "count classes from 0, and the labels from 1"),
        ((2, 5, 9), (1, 2), "category_id 1 is insulator, 2 is broken"),
        ((1, 2, 3), (2, 1), "category_id 1 is broken, 2 is insulator"),
    ],
)
def test_a_class_offset_is_named(tmp_path, ids, theirs, message):
    names, box = ("insulator", "broken", "rust"), [10, 20, 40, 30]
    samples = [Sample(f"p{number}.jpg", [(names[number % 2], box)]) for number in range(6)]
    write(
        make(tmp_path / "set", samples) / "_annotations.coco.json",
        coco_labels(samples, dict(zip(names, ids, strict=False))),
    )
    with pytest.raises(UserError, match=message):
        scored(tmp_path, [result(box, image_id=f"p{n}", category_id=theirs[n % 2]) for n in range(6)])
    confused = [result(box, image_id=n, category_id=ids[n % 2 if n < 3 else 1]) for n in range(6)]
    assert scored(tmp_path, confused).metrics["classes"]["insulator"]["found"] == 2


def test_other_boxes_and_shifted_photo_ids_are_named_but_a_weak_model_is_scored(tmp_path):
    samples = [
        Sample(f"p{n}.jpg", [("broken" if n % 4 else "pin", [7 * n + 9, 30, 7 * n + 15, 60])]) for n in range(12)
    ]
    make(tmp_path / "set", samples)
    perfect = [result(one.objects[0][1], image_id=n, category_id=2 if n % 4 else 5) for n, one in enumerate(samples)]
    for results, message in [
        ([one | {"image_id": one["image_id"] + 1} for one in perfect[:-1]], r"image_id is off by \+1"),
        ([one | {"bbox": samples[one["image_id"]].objects[0][1]} for one in perfect], "xmin, ymin, xmax, ymax"),
    ]:
        with pytest.raises(UserError, match=message):
            scored(tmp_path, results)
    assert scored(tmp_path, [one | {"category_id": 5} for one in perfect]).metrics["classes"]["pin"]["found"] == 3


def test_cocos_cap_limits_the_aps_but_not_the_counts(tmp_path):
    boxes = [[6 * column, 8 * row, 6 * column + 5, 8 * row + 7] for row in range(10) for column in range(15)]
    make(tmp_path / "set", [Sample("a.jpg", [("broken", box) for box in boxes])])
    evaluation = scored(tmp_path, [result(box, image_id=0, category_id=2) for box in boxes])
    metrics, row = evaluation.metrics, evaluation.metrics["classes"]["broken"]
    assert (metrics["inspection"]["defects_found"], row["found"], evaluation.misses) == (150, 150, [])
    quick = quick_score(evaluation.photos, evaluation.detections, ["broken"])
    assert [metrics["map50"], metrics["coco"]["AP"], row["ap50"], row["ap"], *quick.values()] == pytest.approx(
        [67 / 101] * 6
    )


def test_names_alone_are_enough(tmp_path):
    make(tmp_path / "set", numbered(["caf\u00e9"]))
    named = result([0, 10, 6, 40], file_name="cafe\u0301.jpg", category_name="broken")
    assert scored(tmp_path, [named]).metrics["map50"] == pytest.approx(1)
    for change, message in [
        ({"file_name": None}, "needs an image_id"),
        ({"category_name": None}, "needs a category_id"),
        ({"category_name": "Broken"}, "share no name"),
    ]:
        with pytest.raises(UserError, match=message):
            scored(tmp_path, [named | change])


def test_predicts_own_output_is_scored_where_the_labels_lack_a_class(tmp_path):
    save(tmp_path / "set/found.png", INSULATOR, BROKEN), save(tmp_path / "set/missed.png", INSULATOR)
    make(tmp_path / "set", [Sample(f"{name}.png", [("broken", BROKEN[1:5])], (96, 64)) for name in ("found", "missed")])
    predictor().predict(tmp_path / "set", tmp_path / "out")
    metrics = tfdefect.evaluate(data=tmp_path / "set", predictions=tmp_path / "out/detections.json").metrics
    assert metrics["map50"] == pytest.approx(51 / 101) and "The data has no class insulator" in metrics["notes"][0]
    assert (metrics["inspection"]["defect_classes"], metrics["inspection"]["defective_photos_passed"]) == (
        ["broken"],
        1,
    )


def test_a_class_named_normal_is_no_defect(tmp_path):
    normal, broken = ("normal", [10, 10, 40, 40]), ("broken", [60, 60, 69, 69])
    make(tmp_path / "set", [Sample("a.jpg", [normal]), Sample("b.jpg", [normal, broken])])
    results = [result(normal[1], file_name=name, category_name="normal") for name in ("a.jpg", "b.jpg")]
    counts = scored(tmp_path, results).metrics["inspection"]
    keys = "defects_found", "defects", "defective_photos_passed", "defective_photos"
    assert [counts[key] for key in keys] == [0, 1, 1, 1]
