import numpy as np
import pytest
import tensorflow as tf

from tests.support.batches import random_boxes
from tfdefect.ops.anchors import CSTD_PAPER_SHAPES, anchor_boxes, cstd_levels
from tfdefect.ops.assigners import assign_atss, assign_by_iou
from tfdefect.ops.boxes import centres, iou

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
    bar = overlaps[candidates].mean() + overlaps[candidates].std()
    inside = (points > box[:2]).all(axis=1) & (points < box[2:]).all(axis=1)
    return {index for index in candidates if overlaps[index] >= bar and inside[index]}, overlaps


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
    claimed = set(map(tuple, centres(anchor_boxes(levels))[matched == 0]))
    assert len(claimed) == cells and claimed <= {(60, 60), (60, 68), (68, 60), (68, 68)}


def test_iou_matching_worked_example():
    anchors = tf.constant([[0.0, 0, 10, 10], [0, 0, 10, 19], [0, 0, 10, 21], [50, 50, 90, 90], [0, 90, 5, 95]])
    boxes = tf.constant([[[0.0, 0, 10, 10], [60, 60, 62, 62], [0, 90, 5, 95]]])
    matched = assign_by_iou(boxes, tf.constant([[True, True, False]]), anchors)
    assert matched.numpy().tolist() == [[0, 0, -1, 1, -1]]
