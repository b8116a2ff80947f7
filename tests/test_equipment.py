import numpy as np
import pytest

from tests.support.scoring_cases import photo
from tfdefect.equipment.classes import infer_defect_classes
from tfdefect.equipment.zoom import measure_zoom

LARGE, INSIDE, APART = (0, 0, 300, 400), (10, 10, 40, 50), (500, 500, 530, 540)


@pytest.mark.parametrize(
    ("names", "second_box", "defects"),
    [
        (("insulator", "broken"), INSIDE, ("broken",)),
        (("Isolator", "Bruch"), INSIDE, ("Bruch",)),
        (("normal", "broken"), APART, ("broken",)),
        (("insulator", "nest"), APART, ("insulator", "nest")),
        (("broken insulator", "missing disc"), INSIDE, ("broken insulator", "missing disc")),
        (("string", "good disc"), INSIDE, ("string",)),  # what holds only sound parts may be named for its damage
        (("insulator", "defect"), LARGE, ("insulator", "defect")),
        (("good", "normal"), APART, ("good", "normal")),
    ],
)
def test_equipment_holds_other_boxes_or_is_named_as_sound(names, second_box, defects):
    assert infer_defect_classes(names, [photo((0, *LARGE), (1, *second_box))]) == defects


@pytest.mark.parametrize(
    "name", ["Normal", "good breaker", "good_insulator", "No Defect", "non-defective", "defect-free", "InsulatorOK"]
)
def test_words_for_a_sound_part(name):
    assert infer_defect_classes((name, "crack")) == ("crack",)


@pytest.mark.parametrize(
    "name",
    [
        "abnormal",
        "not ok",
        "no good",
        "good and broken",
        "smoke",
        "no cap",
        "good, no pin",
        "no dropper",
        "insulator",
        "1",
    ],
)
def test_in_doubt_a_class_is_a_defect(name):
    assert infer_defect_classes((name, "crack")) == (name, "crack")


def test_a_chance_overlap_makes_no_equipment():
    photos = [photo((0, *LARGE), (1, *box)) for box in (INSIDE, APART, APART)]
    assert infer_defect_classes(("insulator", "nest"), photos) == ("insulator", "nest")


def test_one_nest_on_one_of_many_insulators_makes_no_equipment():
    photos = [photo((0, *LARGE), (1, *INSIDE))] + [photo((0, *LARGE))] * 50
    assert infer_defect_classes(("insulator", "nest"), photos) == ("insulator", "nest")


def test_several_kinds_of_equipment_may_share_a_defect():
    photos = [photo((label, *LARGE), (3, *INSIDE)) for label in (0, 1, 2)] * 6
    assert infer_defect_classes(("glass", "porcelain", "polymer", "crack"), photos) == ("crack",)


def test_equipment_is_enlarged_until_its_median_defect_is_64_pixels():
    def zoom(box):
        photos = [photo((0, *LARGE), (1, *box))] * 3  # diagonals of 500 and 50
        return measure_zoom(photos, np.array([False, True]), np.full(3, 0.8), (384, 640)).model_dump()

    assert zoom(INSIDE) == {"equipment_sizes": (640, 0), "defect_zoom": 1.6, "loose_defects": False}
    assert zoom(APART) == {"equipment_sizes": (0, 0), "defect_zoom": 1.6, "loose_defects": True}
