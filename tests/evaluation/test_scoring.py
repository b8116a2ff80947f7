import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.scoring_cases import found, photo, random_case
from tfdefect.errors import UserError
from tfdefect.evaluation import quick_score, score
from tfdefect.evaluation.curves import map50_interval
from tfdefect.evaluation.matching import match

A, B, C, FAR = (0, 0, 100, 100), (200, 0, 300, 100), (400, 0, 500, 100), (700, 700, 800, 800)


def plain_pycocotools(photos, detections):
    def entry(one, box, label):
        x, y, right, bottom = box.tolist()
        width, height = right - x, bottom - y
        return {"image_id": one.id, "category_id": int(label), "bbox": [x, y, width, height], "area": width * height}

    objects = [
        {**entry(one, box, label), "iscrowd": int(crowd)}
        for one in photos
        for box, label, crowd in zip(one.annotations.boxes, one.annotations.labels, one.annotations.crowd, strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": one.id} for one in photos],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [{**one, "id": number} for number, one in enumerate(objects, 1)],
    }
    truth.createIndex()
    results = [
        {**entry(one, box, label), "score": float(value)}
        for one, own in zip(photos, detections, strict=True)
        for box, label, value in zip(own.boxes, own.labels, own.scores, strict=True)
    ]
    reference = COCOeval(truth, truth.loadRes(results), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    return reference


@pytest.mark.parametrize("seed", range(4))
def test_every_ap_equals_plain_pycocotools(seed):
    photos, detections = random_case(seed)
    metrics, reference = score(photos, detections, "abc").metrics, plain_pycocotools(photos, detections)
    assert list(metrics["coco"].values()) == pytest.approx(reference.stats.tolist(), abs=1e-12)
    precision = reference.eval["precision"][..., 0, -1]
    assert [row["ap50"] for row in metrics["classes"].values()] == pytest.approx(precision[0].mean(axis=0))
    assert [row["ap"] for row in metrics["classes"].values()] == pytest.approx(precision.mean(axis=(0, 1)))
    assert quick_score(photos, detections, "abc") == pytest.approx(
        {"map50": reference.stats[1], "ap": reference.stats[0]}
    )
    confusion = np.array(metrics["confusion"])
    for label, row in enumerate(metrics["classes"].values()):
        assert confusion[label].sum() == row["objects"]
        assert confusion[:, label].sum() == row["found"] + row["false_alarms"]


def test_worked_example():
    # Hit, false alarm, hit, with three objects: precision 1 up to recall 1/3, then 2/3 up to recall 2/3.
    photos, detections = [photo((0, *A), (0, *B), (0, *C))], [found((0, *A, 0.9), (0, *FAR, 0.6), (0, *B, 0.25))]
    evaluation = score(photos, detections, ["broken"], thresholds=[0.25])
    row = evaluation.metrics["classes"]["broken"]
    assert row["ap50"] == pytest.approx((34 + 33 * 2 / 3) / 101)
    assert row["ap50_area"] == pytest.approx(1 / 3 + 2 / 9)
    assert [row[key] for key in ("precision", "recall", "f1")] == pytest.approx([2 / 3] * 3)
    assert [row["at_paper_threshold"][key] for key in ("precision", "recall", "f1")] == pytest.approx([0.5, 1 / 3, 0.4])
    assert evaluation.curves["broken"].f1 == pytest.approx([0.5, 0.4, 2 / 3])
    assert [tuple(miss.box) for miss in evaluation.misses] == [C]
    assert [tuple(alarm.box) for alarm in evaluation.false_alarms] == [FAR]


def test_no_detections_score_zero_and_what_is_undefined_is_null():
    metrics = score([photo((0, *A))], [found()], ["seen", "absent"]).metrics
    assert metrics["map50"] == metrics["classes"]["seen"]["recall"] == 0
    assert metrics["classes"]["seen"]["precision"] is metrics["classes"]["absent"]["ap50"] is None
    assert metrics["coco"]["APs"] is metrics["sizes"]["small"]["map50"] is metrics["map50_interval"] is None
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def test_photos_without_objects_still_count_false_alarms():
    photos, detections = [photo(), photo(id=2)], [found((0, *A, 0.9)), found()]
    metrics = score(photos, detections, ["nest"]).metrics
    assert metrics["map50"] is metrics["map50_interval"] is None
    assert metrics["inspection"]["clean_photos_flagged_share"] == metrics["inspection"]["false_alarms_per_photo"] == 0.5
    assert quick_score(photos, detections, ["nest"]) == {"map50": None, "ap": None}


@pytest.mark.parametrize(("kind", "false_alarms"), [("ignore", 1), ("crowd", 0)])
def test_a_crowd_absorbs_boxes_inside_it_but_a_difficult_object_only_its_own(kind, false_alarms):
    detections = [found((0, *A, 0.9), (0, 10, 10, 30, 30, 0.8))]
    row = score([photo((0, *A), **{kind: [0]})], detections, "a").metrics["classes"]["a"]
    assert (row["objects"], row["found"], row["false_alarms"]) == (0, 0, false_alarms)


def test_sizes_are_shares_of_each_photo_and_each_object_has_one():
    # The same box is 0.25%, 0.5%, 2% and 4% of these photos.
    sizes = [(2000, 2000), (2000, 1000), (1000, 500), (500, 500)]
    photos = [photo((0, *A), id=id, size=size) for id, size in enumerate(sizes)]
    metrics = score(photos, [found(), found((0, *A, 0.9)), found(), found((0, *A, 0.9))], "a").metrics
    assert [size["objects"] for size in metrics["sizes"].values()] == [1, 2, 1]
    assert [size["map50"] for size in metrics["sizes"].values()] == pytest.approx([0, 51 / 101, 1])


def test_coco_sizes_follow_the_stated_mask_area():
    thin = photo((0, *A))
    thin = replace(thin, annotations=replace(thin.annotations, areas=np.array([500.0])))
    coco = score([thin], [found((0, *A, 0.9))], "a").metrics["coco"]
    assert (coco["APs"], coco["APl"]) == (pytest.approx(1), None)


def test_a_photo_with_only_sound_insulators_is_clean():
    insulator, broken = 0, 1
    cases = [
        (photo((insulator, *A)), found((insulator, *A, 0.9), (insulator, *B, 0.9))),  # clean, passed
        (photo((insulator, *A)), found((broken, *B, 0.4))),  # clean, flagged
        (photo((broken, *A)), found((broken, *A, 0.2), (insulator, *B, 0.9))),  # defective, passed
        (photo((broken, *A), (broken, *B)), found((broken, *A, 0.4))),  # defective, flagged
        (photo((broken, *A), ignore=[0]), found((broken, *A, 0.9))),  # neither
    ]
    photos, detections = zip(*cases, strict=True)
    metrics = score(
        photos, detections, ["insulator", "broken"], thresholds=[0.5, 0.3], defect_classes=["broken"]
    ).metrics
    expected = {"defects": 3, "defects_found": 1, "false_alarms_per_photo": 0.2, "clean_photos": 2}
    expected |= {"clean_photos_flagged": 1, "defective_photos": 2, "defective_photos_passed": 1}
    assert {key: metrics["inspection"][key] for key in expected} == expected


def test_confusion_matrix():
    photos = [photo((0, *A), (0, *B), (1, *C))]
    detections = [found((0, *A, 0.9), (1, *B, 0.9), (1, *B, 0.8), (1, *C, 0.1))]
    assert score(photos, detections, "ab").metrics["confusion"] == [[1, 1, 0], [0, 0, 1], [0, 1, 0]]


def test_a_source_scores_as_it_would_alone():
    photos, detections = random_case(7)
    photos = [replace(one, source="near" if index < 5 else "far") for index, one in enumerate(photos)]
    together, alone = score(photos, detections, "abc").metrics, score(photos[:5], detections[:5], "abc").metrics
    assert together["sources"]["near"]["classes"] == alone["classes"]
    assert together["sources"]["near"]["map50"] == pytest.approx(alone["map50"])
    assert alone["sources"] == {}


def test_the_interval_follows_the_binomial_where_half_the_photos_are_found():
    photos = [photo((0, *A), id=id) for id in range(100)]
    matches = match(photos, [found((0, *A, 0.9)), found()] * 50, 1)
    assert map50_interval(matches, 100) == pytest.approx([0.5 - 0.098, 0.5 + 0.098], abs=0.015)


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="no photos"):
        score([], [], "a")
    with pytest.raises(ValueError, match="as many"):
        score([photo()], [], "a")
    with pytest.raises(ValueError, match="not finite"):
        score([photo()], [found((0, *A, np.nan))], "a")
    with pytest.raises(ValueError, match="labels outside"):
        score([photo()], [found((1, *A, 0.5))], "a")


def test_it_shows_itself_as_text_html_and_a_table():
    evaluation = score([photo((0, *A))], [found((0, *A, 0.9))], ["<b>nest"], notes=["Synthetic."])
    assert "mAP50 100.0" in str(evaluation)
    assert "Synthetic." in str(evaluation)
    assert "<td>&lt;b&gt;nest</td>" in evaluation._repr_html_()
    assert evaluation.to_dataframe().loc["<b>nest", "recall"] == 1
