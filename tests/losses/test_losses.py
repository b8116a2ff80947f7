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


@pytest.mark.parametrize(("dtype", "jit_compile"), [("float32", True), ("float64", False)])
@pytest.mark.parametrize("name", CASES)
def test_reduction_sample_weight_and_dtype_are_honoured(name, dtype, jit_compile):
    loss, y_true, y_pred, total = CASES[name]
    y_true, y_pred = (tf.constant(np.array(values, np.float32, ndmin=3)) for values in (y_true, y_pred))
    weights = np.random.default_rng(0).uniform(0.5, 2, y_true.shape[:2])

    def reduced(y_true, y_pred):
        def variant(reduction):
            return type(loss).from_config(loss.get_config() | {"reduction": reduction, "dtype": dtype})

        weighted = [variant(name)(y_true, y_pred, weights) for name in ("sum", "mean", "mean_with_sample_weight")]
        return variant(None)(y_true, y_pred), tf.stack(weighted)

    function = tf.function(reduced, jit_compile=True, autograph=False) if jit_compile else reduced
    per_anchor, found = function(y_true, y_pred)
    assert (per_anchor.shape, per_anchor.dtype) == (weights.shape, dtype)
    assert np.sum(per_anchor) == pytest.approx(total, rel=1e-5)
    expected = np.sum(per_anchor.numpy() * weights) / np.array([1, weights.size, weights.sum()])
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "mixed_bfloat16"])
def test_half_precision_is_refused(dtype):
    with pytest.raises(ValueError, match="dtype='float32'"):
        losses.CIoULoss(dtype=dtype)


def test_every_public_loss_reloads_with_a_compiled_model(tmp_path):
    cost = {"image_size": (64, 96), "mu": 3.0, "beta": 2.0, "cost": False}
    saved = [
        losses.CIoULoss(reduction="mean", name="box"),
        losses.CostSensitiveConfidenceLoss(**cost),
        losses.CostSensitiveFocalLoss(gamma=1.0, **cost),
        losses.HardNegativeLoss(ratio=2),
        losses.SmoothL1Loss(dtype="float64"),
        losses.SoftmaxFocalLoss(alpha=0.5, gamma=1.0),
    ]
    assert {type(loss).__name__ for loss in saved} == set(losses.__all__) - {"cost_factor"}
    inputs = keras.Input((5, 4))
    model = keras.Model(inputs, [keras.layers.Identity()(inputs) for _ in saved])
    model.compile(loss=saved)
    model.save(tmp_path / "model.keras")
    for found, expected in zip(keras.saving.load_model(tmp_path / "model.keras").loss, saved, strict=True):
        assert type(found) is type(expected)
        assert found.get_config() == expected.get_config()
