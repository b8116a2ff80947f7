import numpy as np
import pytest

from tests.support.painted import MODEL
from tests.support.scoring_cases import found, photo
from tfdefect.evaluation import calibrate_review, score
from tfdefect.evaluation.curves import wilson_interval
from tfdefect.metadata import Review
from tfdefect.verdicts import Criteria

INSULATOR, BROKEN = (0, 0, 0, 90, 90), (1, 10, 10, 20, 20)


def calibrated(scores, threshold=1.0):
    detections = [found((*INSULATOR, 0.99), *([(*BROKEN, value)] if value else [])) for value in scores]
    photos = [photo(INSULATOR, BROKEN)] * len(scores)
    model = MODEL.model_copy(update={"thresholds": (0.5, threshold)})
    return calibrate_review([*photos, photo(INSULATOR)], [*detections, found()], model, 0.05)


@pytest.mark.parametrize(
    ("count", "passing", "promise"), [(19, 0, 1 / 20), (38, 0, 1 / 39), (39, 1, 2 / 40), (76, 2, 3 / 77)]
)
def test_the_review_threshold_has_the_finite_sample_correction(count, passing, promise):
    scores = 0.1 * 1.1 ** np.minimum(np.arange(count), 20)
    review = calibrated(scores)
    assert ((scores < review.threshold).sum(), review.max_passed, review.photos) == (passing, promise, count)


def test_the_promise_holds_for_new_photos():
    random = np.random.default_rng(0)
    # Scores are uniform, so the share of new photos that pass is the threshold itself.
    assert 0.035 < np.mean([calibrated(random.random(59)).threshold for _ in range(300)]) <= 0.05


def test_too_few_photos_get_a_cautious_threshold_and_the_promise_that_they_allow(caplog):
    assert calibrated([0.9] * 9) == Review(threshold=0.05, max_passed=0.1, photos=9)
    assert "takes 19 defective validation photos, and there are 9" in caplog.text
    assert calibrated([]).max_passed == 1


def test_photos_without_any_detection_count_against_the_promise():
    assert calibrated([0, 0, 0] + [0.9] * 36) == Review(threshold=0.5, max_passed=4 / 40, photos=39)


def test_a_photo_that_is_not_recognised_does_not_count_as_passing():
    assert calibrate_review([photo(INSULATOR, BROKEN)] * 19, [found()] * 19, MODEL, 0.05).max_passed == 0.05


def test_the_review_threshold_is_always_lower_than_that_of_a_finding():
    assert calibrated([0.9] * 40, threshold=0.6).threshold == 0.3


def test_wilsons_interval_matches_newcombes_examples():  # Statistics in Medicine 17:857, 1998, table II
    assert wilson_interval(81, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx([0, 0.1611], abs=1e-4)


def test_only_no_findings_counts_as_passed():
    answers = [[(*INSULATOR, 0.9), (*BROKEN, value)] for value in (0.8, 0.2, 0.01)] + [[(*INSULATOR, 0.4)]]
    photos = [photo(*objects, id=index) for index, objects in enumerate([(INSULATOR, BROKEN)] * 4 + [(INSULATOR,)] * 4)]
    evaluation = score(photos, [found(*rows) for rows in answers] * 2, MODEL.classes, model=MODEL)
    counts = evaluation.metrics["inspection"]
    for kind in ("defective", "clean"):
        assert [counts[f"{kind}_photos_{outcome}"] for outcome in ("to_review", "not_recognised", "passed")] == [
            1,
            1,
            1,
        ]
    assert (counts["defects_found_with_review"], counts["false_boxes_per_photo_with_review"]) == (2, 2 / 8)
    assert "1 of 4 defective photos passed as clean (95% interval 4.6 to 69.9%)" in str(evaluation)
    assert "Defects: broken. Equipment, not defects: insulator." in str(evaluation)


def test_a_spot_gets_one_candidate():
    rows = [
        (0, 0, 20, 20, 0.8),
        (5, 5, 15, 15, 0.25),
        (40, 0, 60, 20, 0.2),
        (48, 0, 68, 20, 0.15),
        (56, 0, 76, 20, 0.1),
    ]
    criteria = Criteria.of(MODEL.classes, MODEL.thresholds, MODEL.defect_classes, MODEL)
    assert criteria.candidates(found(*((1, *row) for row in rows))).tolist() == [False, False, True, False, True]
