"""Every backbone, head and loss in the papers' tables takes a training step and exports.

The presets' own networks are left to `test_step.py` and `test_presets.py`.
"""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfdefect
from tests.support.batches import small_step, two_object_batch
from tfdefect.detectors import build_detector
from tfdefect.inference.dense import DenseModel
from tfdefect.training.schedule import Schedule

SLIM = {"model.neck_width": 16, "model.neck_depth": 1, "model.head_width": 16, "model.head_depth": 1}
# Backbone, head and loss are independent, so each case changes all three.
CSTD = [
    {"model.backbone": "resnet50", "model.head": "plain", "loss.class_cost": False, "loss.mu": 10},
    {"model.backbone": "vgg16", "model.head": "coupled_attention", "loss.confidence_cost": False, "loss.beta": 0},
    {"model.backbone": "darknet53"},
]
SSD = [
    {"model.fusion": fusion, "model.cbam": cbam, "train.batch_size": 1}
    for fusion, cbam in [(False, ("F3", "F4")), (True, ("F1", "F2"))]
]
VARIANTS = [("cstd", SLIM | settings) for settings in CSTD] + [("ssd", settings) for settings in SSD]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "settings"), VARIANTS, ids=str)
def test_variant_steps_and_exports(name, settings, tmp_path):
    keras.backend.clear_session()
    step = small_step(name, settings | {"train.frozen_share": 0})
    config, network = step.config, step.detector.network
    batch = keras.tree.map_structure(lambda v: v[: config.train.batch_size], two_object_batch(config.model.size))
    before = [variable.numpy() for variable in network.trainable_variables]
    assert np.isfinite(step(batch, Schedule(config, photos=1).at(1)))
    moved = [not np.array_equal(*pair) for pair in zip(before, network.trainable_variables, strict=True)]
    assert np.mean(moved) > 0.7  # a level without positives has no box gradient

    detector = build_detector(config, 2, step.averaged)
    expected = detector.dense(batch.images)[1]
    tf.saved_model.save(DenseModel(detector), str(tmp_path / "saved_model"))  # the signatures do not vary
    loaded = tf.saved_model.load(str(tmp_path / "saved_model"))
    np.testing.assert_allclose(loaded.dense(batch.images)[1], expected, atol=1e-4)
    detector.network.save(tmp_path / "best.keras")
    reloaded = build_detector(config, 2, tfdefect.load_network(tmp_path))
    np.testing.assert_array_equal(reloaded.dense(batch.images)[1], expected)
