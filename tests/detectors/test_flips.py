"""`detect.flips`, with a network that sees each cell alone, so that the right answer is known."""

import keras
import numpy as np
import pytest

from tfdefect.config import preset
from tfdefect.detectors import build_detector

SIZE = (64, 96)
IMAGES = np.random.default_rng(0).integers(0, 256, (2, *SIZE, 3), np.uint8)


def cell_network(shift):
    """Each cell's outputs come from its mean colour, and every box lies `shift` anchor sizes right of and below it."""
    images = keras.Input((*SIZE, 3))
    means = [keras.layers.AveragePooling2D(stride)(images) for stride in (8, 16, 32)]
    logits = keras.ops.concatenate([keras.layers.Reshape((-1, 1))(mean) for mean in means], axis=1) / 4 - 32
    boxes = keras.ops.concatenate([0 * logits + shift, 0 * logits + shift, logits / 8, -logits / 8], axis=-1)
    return keras.Model(images, {"boxes": boxes, "classes": logits, "confidence": logits})


def dense(shift, **settings):
    config = preset("cstd-plus").with_settings({"model.size": SIZE, **settings})
    return build_detector(config, 1, cell_network(shift)).dense(IMAGES)


@pytest.mark.parametrize(("across", "down"), [(0.5, 0.5), (0.5, 0), (0, 0.5), (0, 0)])
def test_a_bias_cancels_along_just_the_axes_that_training_flips(across, down):
    boxes, scores = dense(0.25, augment={"flip": across, "flip_vertical": down})
    (unbiased, expected_scores), (biased, _) = (dense(shift, detect={"flips": False}) for shift in (0, 0.25))
    np.testing.assert_allclose(boxes, np.where([across, down] * 2, unbiased, biased), atol=1e-3)
    np.testing.assert_allclose(scores, expected_scores, atol=1e-5)
