import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfdefect import losses

SIZE = (640, 640)
LOG_3 = math.log(3)  # beside a logit of 0, this gives a probability of 0.75


def test_cost_factor_matches_the_papers_values():
    sides = tf.constant([[16.0, 16], [32, 32], [64, 64], [0, 0]])
    np.testing.assert_allclose(losses.cost_factor(sides, SIZE), [1.982, 1.5, 1.119, 1], atol=5e-4)


def test_mu_must_be_positive():
    with pytest.raises(ValueError, match="mu"):
        losses.CostSensitiveFocalLoss(SIZE, mu=0)


FOCAL = -(0.25**2) * math.log(0.75)
CASES = {
    "focal": (losses.CostSensitiveFocalLoss(SIZE), [[1, 0, 32, 32], [0, 0, 0, 0]], [[LOG_3, 0], [5, 1]], 1.5 * FOCAL),
    "plain focal": (losses.CostSensitiveFocalLoss(SIZE, cost=False), [[1, 0, 32, 32]], [[LOG_3, 0]], FOCAL),
    "confidence": (
        losses.CostSensitiveConfidenceLoss(SIZE),
        [[1, 32, 32], [0, 0, 0]],
        [[LOG_3], [LOG_3]],
        -1.5 * math.log(0.75) - math.log(0.25),
    ),
    "softmax focal": (
        losses.SoftmaxFocalLoss(),
        [[1, 0], [0, 1], [0, 0]],
        [[LOG_3, 0]] * 3,
        0.75 * FOCAL - 0.25 * 0.75**2 * math.log(0.25),
    ),
    "hard negatives": (
        losses.HardNegativeLoss(ratio=2),
        [[[0, 1], [1, 0], [1, 0], [1, 0], [0, 0]]],
        [[[0, 0], [LOG_3, 0], [0, LOG_3], [0, 0], [0, 9]]],
        math.log(2) + math.log(4) + math.log(2),
    ),
    "negatives alone": (losses.HardNegativeLoss(ratio=1), [[[1, 0], [1, 0]]], [[[0, 0], [0, LOG_3]]], math.log(4)),
    "smooth l1": (losses.SmoothL1Loss(), [[0, 0, 0, 0]], [[0.5, -2, 0, 1]], 0.125 + 1.5 + 0.5),
    "ciou": (losses.CIoULoss(), [[0, 0, 2, 2]], [[1, 1, 3, 3]], 1 - 1 / 7 + 2 / 18),
}


@pytest.mark.parametrize(("loss", "y_true", "y_pred", "expected"), CASES.values(), ids=CASES)
def test_worked_values_before_and_after_reloading(loss, y_true, y_pred, expected):
    reloaded = keras.losses.deserialize(keras.losses.serialize(loss))
    for candidate in (loss, reloaded):
        assert float(candidate(np.float32(y_true), np.float32(y_pred))) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("predicted", [[0.0, 0, 0, 0], [1.0, 1, 3, 3], [5.0, 5, 5, 9]])
@pytest.mark.parametrize("true", [[0.0, 0, 0, 0], [1.0, 1, 3, 3]])
def test_ciou_has_finite_gradients_for_empty_and_equal_boxes(true, predicted):
    boxes = tf.Variable([predicted])
    with tf.GradientTape() as tape:
        loss = losses.CIoULoss()(tf.constant([true]), boxes)
    assert np.isfinite(tape.gradient(loss, boxes)).all()


@pytest.mark.parametrize(("loss", "y_true", "y_pred", "expected"), CASES.values(), ids=CASES)
def test_unknown_shapes_and_empty_or_non_finite_input(loss, y_true, y_pred, expected):
    y_true, y_pred = (np.array(values, np.float32, ndmin=3) for values in (y_true, y_pred))
    signature = [tf.TensorSpec([None, None, values.shape[-1]]) for values in (y_true, y_pred)]
    traced = tf.function(lambda y_true, y_pred: loss(y_true, y_pred), input_signature=signature, autograph=False)
    assert float(traced(y_true, y_pred)) == pytest.approx(expected, rel=1e-5)
    assert float(traced(y_true[:, :0], y_pred[:, :0])) == float(traced(y_true[:0], y_pred[:0])) == 0
    assert np.isnan(traced(y_true, y_pred * np.nan))  # so that the optimiser skips the step
