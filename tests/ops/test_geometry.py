import math

import numpy as np
import pytest
import tensorflow as tf
from pycocotools import mask

from tests.support.batches import random_boxes
from tfdefect.inference.nms import multiclass_nms
from tfdefect.ops import anchors, boxes, coder, letterbox, nms, resize


def xywh(values):
    return np.hstack([values[:, :2], values[:, 2:] - values[:, :2]]).astype(float)


@pytest.mark.parametrize("seed", range(3))
def test_iou_equals_pycocotools(seed):
    first, second = random_boxes(np.random.default_rng(seed), (2, 40))
    expected = mask.iou(xywh(first), xywh(second), [0] * 40)
    np.testing.assert_allclose(boxes.iou(first[:, None], second[None]), expected, atol=1e-5)


def test_complete_iou_worked_example():
    # A 4×2 and a 2×4 box share 2×2; their centres are (2, 1) and (2, 2); their hull is 4×4.
    aspect = 4 / math.pi**2 * (math.atan(2) - math.atan(0.5)) ** 2
    expected = 1 / 3 - 1 / 32 - aspect**2 / (2 / 3 + aspect)
    assert float(boxes.complete_iou(tf.constant([0.0, 0, 4, 2]), tf.constant([1.0, 0, 3, 4]))) == pytest.approx(
        expected
    )


def test_deltas_worked_example_and_round_trip():
    anchor = tf.constant([0.0, 0, 10, 20])
    np.testing.assert_allclose(
        coder.encode_deltas(tf.constant([0.0, 0, 20, 10]), anchor), [0.5, -0.25, *np.log([2, 0.5])]
    )
    wanted, priors = random_boxes(np.random.default_rng(0), (2, 200))
    np.testing.assert_allclose(coder.decode_deltas(coder.encode_deltas(wanted, priors), priors), wanted, atol=1e-3)
    assert np.isfinite(coder.decode_deltas(tf.fill([4], 1e4), anchor)).all()


def test_ssd_has_the_papers_8732_anchors():
    levels = anchors.ssd_levels((21, 45, 99, 153, 207, 261, 315))
    assert [len(level.shapes) for level in levels] == [4, 6, 6, 6, 4, 4]
    table = anchors.anchor_boxes(levels)
    assert len(table) == 8732
    np.testing.assert_allclose(table[-4], [19.5, 19.5, 280.5, 280.5])


def test_anchors_run_by_row_then_column_then_shape():
    table = anchors.anchor_boxes(anchors.cstd_levels((64, 96), anchors.CSTD_PAPER_SHAPES))
    assert len(table) == 3 * (8 * 12 + 4 * 6 + 2 * 3)
    np.testing.assert_allclose(table[(2 * 12 + 5) * 3 + 1], [44 - 8, 20 - 16, 44 + 8, 20 + 16])


def test_kmeans_recovers_planted_shapes():
    planted = np.array([(5 * 1.6**k, 7 * 1.6**k) for k in range(9)])
    noisy = np.repeat(planted, 30, axis=0) * np.random.default_rng(0).uniform(0.98, 1.02, (270, 2))
    np.testing.assert_allclose(anchors.kmeans_anchor_shapes(noisy), planted, rtol=0.02)
    assert anchors.kmeans_anchor_shapes(np.ones((50, 2))) == anchors.CSTD_PAPER_SHAPES


@pytest.mark.parametrize(
    ("photo", "expected"), [((360, 640), (384, 640)), ((4000, 3000), (640, 480)), ((100, 200), (128, 224))]
)
def test_input_size_follows_the_photos(photo, expected):
    assert letterbox.input_size_for(np.array([photo]), 640) == expected


@pytest.mark.parametrize("seed", range(8))
def test_letterbox_is_the_same_on_the_host_and_in_a_graph(seed):
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 256, (*random.integers(10, 300, 2), 3), np.uint8)
    stretch = seed % 3 == 0
    expected, scale = letterbox.letterbox(pixels, (64, 96), stretch)
    images, extent = resize.letterbox(tf.constant(pixels[None]), (64, 96), stretch)
    assert np.abs(images[0].numpy().astype(int) - expected).max() <= 1
    np.testing.assert_allclose(extent, scale[:2] * pixels.shape[1::-1], rtol=1e-6)


def test_nms_keeps_a_defect_inside_its_insulator_and_drops_the_duplicate():
    found = np.float32([[0, 0, 10, 10], [0, 0, 10, 11], [20, 0, 40, 10], [35, 0, 40, 10]])
    scores = np.float32([[0.9, 0.5], [0.8, 0], [0.7, 0], [0.95, 0]])
    kept = multiclass_nms(found, scores, np.float32([30, 30]), 0.1, 0.5, 10)
    assert kept.boxes.tolist() == [[0, 0, 10, 10], [20, 0, 30, 10], [0, 0, 10, 10]]
    assert kept.labels.tolist() == [0, 0, 1]


def test_a_box_moves_toward_those_of_its_class_that_it_suppresses():
    found = np.float32([[0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 9, 10], [0, 0, 10, 4]])
    scores = np.float32([[0.6, 0], [0.5, 0], [0, 0.4], [0.3, 0]])
    kept = multiclass_nms(found, scores, np.float32([30, 30]), 0.1, 0.5, 10, voting=True)
    # Weights: 0.6 × (1 − 0.5) for itself, and 0.5 × (0.8 − 0.5) for the second.
    np.testing.assert_allclose(kept.boxes, [[0, 0, 10, 28 / 3], found[2], found[3]], atol=1e-5)
    np.testing.assert_allclose(kept.scores, [0.6, 0.4, 0.3])


def test_voting_leaves_boxes_alone_where_nms_drops_none():
    found = random_boxes(np.random.default_rng(1), (300,))
    arguments = found, np.linspace(0.9, 0.2, 300, dtype=np.float32)[:, None], np.float32([999, 999]), 0.1, 1.0, 300
    np.testing.assert_array_equal(multiclass_nms(*arguments, voting=True).boxes, found)


@pytest.mark.parametrize("voting", [False, True])
@pytest.mark.parametrize("floor", [0.001, 0.5, 0.9999999])
def test_nms_is_the_same_on_the_host_and_in_a_graph(floor, voting):
    random = np.random.default_rng(0)
    arguments = (
        random_boxes(random, (1500,)),
        random.random((1500, 3), np.float32),
        np.float32([100, 128]),
        floor,
        0.5,
        200,
        voting,
    )
    expected = multiclass_nms(*arguments)
    for values, wanted in zip(
        nms.multiclass_nms(*arguments), (expected.boxes, expected.scores, expected.labels), strict=True
    ):
        np.testing.assert_allclose(values, wanted, atol=1e-4 * voting, rtol=0)
