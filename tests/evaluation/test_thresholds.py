import numpy as np
import pytest

from tests.support.scoring_cases import found, photo, random_case
from tfdefect.errors import UserError
from tfdefect.evaluation import choose_thresholds
from tfdefect.evaluation.curves import counts_at
from tfdefect.evaluation.matching import match
from tfdefect.metadata import UNTUNED_THRESHOLD


def box(place):
    return (0, 100 * place, 0, 100 * place + 50, 50)


# Four objects. By falling score: hit, hit, three false alarms, hit, false alarm.
PHOTOS = [photo(*map(box, range(4)))]
FOUND = [found(*((*box(p), s) for p, s in {0: 0.9, 1: 0.8, 5: 0.6, 6: 0.5, 7: 0.4, 2: 0.3, 8: 0.1}.items()))]


@pytest.mark.parametrize(("recall", "expected"), [(None, 0.7), (0.25, 0.85), (0.5, 0.7), (0.6, 0.2)])
def test_worked_example(recall, expected):
    assert choose_thresholds(PHOTOS, FOUND, "a", recall) == pytest.approx((expected,))


def test_a_recall_out_of_reach_keeps_every_hit_and_says_so(caplog):
    assert choose_thresholds(PHOTOS, FOUND, "a", 0.95) == pytest.approx((0.2,))
    assert "only 0.75" in caplog.text


def test_classes_without_objects_or_hits_get_the_low_default(caplog):
    assert choose_thresholds(PHOTOS, [found((*box(9), 0.9))], "ab") == (UNTUNED_THRESHOLD,) * 2
    assert "was found" in caplog.text
    assert "no validation objects" in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_no_other_threshold_has_a_better_f1(seed):
    photos, detections = random_case(seed)
    for matches, chosen in zip(match(photos, detections, 3), choose_thresholds(photos, detections, "abc"), strict=True):
        assert counts_at(matches, chosen)["f1"] == max(counts_at(matches, other)["f1"] for other in np.arange(17) / 16)


def test_a_percentage_is_refused():
    with pytest.raises(UserError, match="not 95"):
        choose_thresholds(PHOTOS, FOUND, "a", 95)
