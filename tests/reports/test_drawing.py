import numpy as np
import pytest
from PIL import ImageColor

from tfdefect.reports.drawing import class_colour, crop_around, draw_boxes

BLACK = np.zeros((200, 400, 3), np.uint8)


def drawn(name):
    return draw_boxes(BLACK, np.array([[100, 100, 110, 110]]), np.array([0]), [name])


def test_the_line_surrounds_the_box_without_hiding_it():
    picture = drawn("nest")
    assert not picture[100:110, 100:110].any()
    assert tuple(picture[105, 99]) == tuple(picture[110, 105]) == ImageColor.getrgb(class_colour(0))
    assert not BLACK.any()


def test_boxes_follow_a_shrunken_picture():
    picture = draw_boxes(BLACK, np.array([[100, 100, 200, 160]]), np.array([1]), "ab", longest_side=200)
    assert picture.shape == (100, 200, 3)
    assert tuple(picture[70, 100]) == ImageColor.getrgb(class_colour(1))


def test_other_scripts_are_drawn_as_letters_and_unknown_ones_as_the_class_number():
    assert not np.array_equal(drawn("скол"), drawn("локс"))
    assert np.array_equal(drawn("\U000e0080"), drawn("class 0"))


@pytest.mark.parametrize("seed", range(20))
def test_a_crop_shows_the_whole_object_inside_its_outline(seed):
    random = np.random.default_rng(seed)
    pixels = np.zeros((*random.integers(20, 500, 2), 3), np.uint8)
    (top, bottom), (left, right) = (np.sort(random.choice(side // 5 + 1, 2, False)) * 5 for side in pixels.shape[:2])
    pixels[top:bottom, left:right, 0] = 255
    box = np.array([left, top, right, bottom])
    crop = crop_around(pixels, box, [(box, "#00ff00")])
    assert crop.shape == (224, 224, 3)
    inside, line = np.argwhere(crop[..., 0] > 127), np.argwhere(crop[..., 1] == 255)
    assert np.abs(inside.min(axis=0) - line.min(axis=0)).max() <= 3
    assert np.abs(inside.max(axis=0) - line.max(axis=0)).max() <= 3


def test_a_box_beyond_a_crop_is_not_drawn_on_its_border():
    box, beyond, across = np.array([[190, 90, 210, 110], [300, 90, 320, 110], [230, 80, 390, 120]])
    assert not crop_around(BLACK, box, [(beyond, "#00ff00")]).any()
    crop = crop_around(BLACK, box, [(across, "#00ff00")])
    assert crop[112, :200].any() and not crop[112, 200:].any()


def test_a_caption_keeps_off_other_defects():
    boxes = np.array([[100, 100, 110, 110], [105, 86, 125, 94]])
    picture = draw_boxes(BLACK, boxes, np.array([0, 1]), ["nest", "crack"], np.array([0.9, 0.8]))
    assert not picture[100:110, 100:110].any() and not picture[86:94, 105:125].any()
