import numpy as np
import pytest
import tensorflow as tf

import tfdefect
from tfdefect.detectors.ssd import Ssd
from tfdefect.metadata import default_metadata
from tfdefect.pipeline.batch import Targets


def test_the_focal_loss_pulls_on_a_missed_object_as_hard_as_cross_entropy_does():
    """Otherwise the ablation of the focal loss would also be one of the box loss's weight."""
    targets = Targets(*map(tf.constant, ([[[100.0, 100, 140, 140]]], [[0]], [[True]], [[False]])))
    logits, pulls = tf.constant(np.tile(np.float32([9, 0]), (1, 8732, 1))), []
    for name in ("ssd", "ssd-baseline"):
        config, stand_in = (
            tfdefect.preset(name),
            tf.keras.Sequential([tf.keras.Input((300, 300, 3)), tf.keras.layers.Identity()]),
        )
        detector = Ssd(stand_in, config, default_metadata(config, ("a",), ("a",)))
        with tf.GradientTape() as tape:
            tape.watch(logits)
            terms, positives = detector.losses({"boxes": tf.zeros((1, 8732, 4)), "classes": logits}, targets, 0)
        pulls.append(float(tf.reduce_sum(tape.gradient(terms["class_loss"], logits)[..., 1]) / positives))
    assert pulls == pytest.approx([-1, -1], abs=0.01)
