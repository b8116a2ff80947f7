"""Every network and loss in the papers' tables takes a training step and exports.

The presets' own networks are left to `test_step.py` and `test_presets.py`.
"""

import keras
import numpy as np
import pytest

import tfdefect
from tests.support.batches import small_step, two_object_batch
from tfdefect.detectors import build_detector
from tfdefect.exporting.saved_model import write_saved_model
from tfdefect.metadata import default_metadata
from tfdefect.training.schedule import Schedule

SLIM = {"model.neck_width": 16, "model.neck_depth": 1, "model.head_width": 16, "model.head_depth": 1}
CSTD = [
    *({"model.backbone": name} for name in ("resnet50", "vgg16", "darknet53")),
    {"model.backbone": "tiny", "model.head": "plain", "loss.class_cost": False, "loss.mu": 10},
    {"model.backbone": "tiny", "model.head": "coupled_attention", "loss.confidence_cost": False, "loss.beta": 0},
]
SSD = [
    {"model.fusion": fusion, "model.cbam": cbam, "train.batch_size": 1}
    for fusion, cbam in [(False, ("F3", "F4")), (True, ()), (True, ("F1", "F2"))]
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
    metadata = default_metadata(config, ("a", "b"), ("b",))
    write_saved_model(detector, metadata, batch.images[0].numpy(), tmp_path / "saved_model")
    detector.network.save(tmp_path / "best.keras")
    reloaded = build_detector(config, 2, tfdefect.load_network(tmp_path))
    np.testing.assert_array_equal(reloaded.dense(batch.images)[1], detector.dense(batch.images)[1])
