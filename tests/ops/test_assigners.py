import platform

import numpy as np
import pytest
import tensorflow as tf

from tests.support.batches import random_boxes
from tfdefect.ops.anchors import CSTD_PAPER_SHAPES, anchor_boxes, cstd_levels, ssd_levels
from tfdefect.ops.assigners import assign_atss, assign_by_iou
from tfdefect.ops.boxes import centres, iou
from tfdefect.ops.coder import decode_deltas, encode_deltas

LEVELS = cstd_levels((128, 160), CSTD_PAPER_SHAPES)
ANCHORS = anchor_boxes(LEVELS)


def atss_by_the_book(box):
    """The positives of one box, by measuring its distance to every anchor."""
    overlaps, points = iou(box, ANCHORS).numpy(), centres(ANCHORS)
    distances = np.linalg.norm(points - centres(box), axis=1)
    candidates, start = [], 0
    for level in LEVELS:
        candidates.extend(start + np.argsort(distances[start : start + len(level)], kind="stable")[:27])
        start += len(level)
    threshold = overlaps[candidates].mean() + overlaps[candidates].std()
    inside = (points > box[:2]).all(axis=1) & (points < box[2:]).all(axis=1)
    return {index for index in candidates if overlaps[index] >= threshold and inside[index]}, overlaps


def test_atss_equals_a_search_of_all_anchors():
    corners = np.float32([[0, 0, 7, 5], [150, 121, 160, 128]])
    boxes = np.vstack([random_boxes(np.random.default_rng(0), (60,), largest=120), corners])
    matched = assign_atss(tf.constant(boxes[:, None]), tf.ones((len(boxes), 1), bool), LEVELS).numpy()
    for box, row in zip(boxes, matched, strict=True):
        expected, overlaps = atss_by_the_book(box)
        positives = set(np.flatnonzero(row == 0))
        assert expected <= positives and len(positives - expected) <= 1
        assert overlaps[list(positives)].max() == pytest.approx(overlaps.max(), rel=1e-5)


def test_atss_gives_a_contested_anchor_to_the_closer_box_and_none_to_padding():
    exact = ANCHORS[400]
    boxes = tf.constant([[exact + 2, exact, exact]])
    (matched,) = assign_atss(boxes, tf.constant([[True, True, False]]), LEVELS).numpy()
    assert matched[400] == 1
    assert 2 not in matched


@pytest.mark.parametrize(("least_side", "cells"), [(0, 1), (16, 4)])
def test_a_box_between_cell_centres_gets_its_neighbours_by_least_side(least_side, cells):
    box = tf.constant([[[60.5, 60.5, 67.5, 67.5]]])  # the centres lie at 60 and 68
    levels = cstd_levels((128, 160), [(9, 9), *[(60, 60)] * 8])
    (matched,) = assign_atss(box, tf.constant([[True]]), levels, least_side).numpy()
    positives = set(map(tuple, centres(anchor_boxes(levels))[matched == 0]))
    assert len(positives) == cells and positives <= {(60, 60), (60, 68), (68, 60), (68, 68)}


def test_iou_matching_worked_example():
    anchors = tf.constant([[0.0, 0, 10, 10], [0, 0, 10, 19], [0, 0, 10, 21], [50, 50, 90, 90], [0, 90, 5, 95]])
    boxes = tf.constant([[[0.0, 0, 10, 10], [60, 60, 62, 62], [0, 90, 5, 95]]])
    matched = assign_by_iou(boxes, tf.constant([[True, True, False]]), anchors)
    assert matched.numpy().tolist() == [[0, 0, -1, 1, -1]]


def test_a_small_box_gets_all_the_equal_anchors_that_hold_it():
    anchors = anchor_boxes(ssd_levels((21, 45, 99, 153, 207, 261, 315)))
    corners = np.random.default_rng(0).uniform(30, 260, (40, 2))
    boxes = np.hstack([corners, corners + 5]).astype(np.float32)
    matched = assign_by_iou(tf.constant(boxes[:, None]), tf.ones((40, 1), bool), anchors).numpy()
    is_smallest = np.isclose(np.prod(anchors[:, 2:] - anchors[:, :2], axis=1), 21 * 21, rtol=1e-4)
    for box, row in zip(boxes, matched, strict=True):
        clearance = np.hstack([box[:2] - anchors[:, :2], anchors[:, 2:] - box[2:]]).min(axis=1)
        assert (row[is_smallest & (clearance >= 0)] == 0).all()
        assert (row[~is_smallest | (clearance < -0.01)] == -1).all()
        assert row[is_smallest][np.linalg.norm(centres(anchors[is_smallest]) - centres(box), axis=1).argmin()] == 0


def test_two_boxes_with_one_best_anchor_both_get_an_anchor():
    anchors = tf.constant([[0.0, 0, 20, 20], [0, 0, 30, 30], [50, 50, 60, 60]])
    boxes = tf.constant([[[1.0, 1, 7, 7], [9, 9, 12, 12]]])
    assert assign_by_iou(boxes, tf.constant([[True, True]]), anchors).numpy().tolist() == [[1, 0, -1]]


ASSIGNERS = {
    "iou": lambda boxes, valid: assign_by_iou(boxes, valid, ANCHORS),
    "atss": lambda boxes, valid: assign_atss(boxes, valid, LEVELS, least_side=16),
}


@pytest.mark.parametrize("assign", ASSIGNERS.values(), ids=ASSIGNERS)
@pytest.mark.parametrize("jit_compile", [False, True])
def test_shapes_may_be_unknown_when_traced_and_boxes_absent(assign, jit_compile):
    signature = [tf.TensorSpec([None, None, None]), tf.TensorSpec([None, None], tf.bool)]
    traced = tf.function(assign, input_signature=signature, jit_compile=jit_compile, autograph=False)
    assert traced.get_concrete_function().output_shapes.as_list() == [None, len(ANCHORS)]
    random = np.random.default_rng(0)
    boxes, valid = tf.constant(random_boxes(random, (3, 7))), tf.constant(random.random((3, 7)) < 0.7)
    np.testing.assert_array_equal(traced(boxes, valid), assign(boxes, valid))
    for function in (traced, assign):
        np.testing.assert_array_equal(function(boxes[:, :0], valid[:, :0]), np.full((3, len(ANCHORS)), -1))


@pytest.mark.parametrize(
    ("name", "value"), [("iou", 0), ("iou", np.inf), ("iou", np.nan), ("atss", 0), ("atss", np.inf)]
)
def test_a_degenerate_box_leaves_the_other_images_alone(name, value):
    assign = ASSIGNERS[name]
    boxes = tf.constant([[[10.0, 10, 50, 40]], [[value] * 4]], tf.float32)
    valid = tf.ones((2, 1), bool)
    matches = assign(boxes, valid).numpy()
    np.testing.assert_array_equal(matches[:1], assign(boxes[:1], valid[:1]))
    assert set(matches[1]) <= {-1, 0}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere NaN may be cast to the index of a real cell")
def test_atss_fails_on_a_box_without_a_centre():
    with tf.device("CPU:0"), pytest.raises(tf.errors.InvalidArgumentError):
        assign_atss(tf.fill([1, 1, 4], np.nan), tf.constant([[True]]), LEVELS)


@pytest.mark.parametrize("num_boxes", [0, 5])
def test_the_coder_takes_unknown_shapes(num_boxes):
    @tf.function(input_signature=[tf.TensorSpec([None, None, 4])] * 2)
    def round_trip(boxes, anchors):
        return decode_deltas(encode_deltas(boxes, anchors), anchors)

    boxes, anchors = random_boxes(np.random.default_rng(0), (2, 3, num_boxes))
    np.testing.assert_allclose(round_trip(boxes, anchors), boxes, atol=1e-3)
