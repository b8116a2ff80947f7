"""A detector family of its own needs settings, a `Detector` and an entry in `PRESETS`, and no other change."""

from typing import Literal

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfdefect
from tfdefect.config import FAMILIES, PRESETS, Config
from tfdefect.config.fields import Settings
from tfdefect.config.sections import ModelSettings
from tfdefect.detectors import Detector
from tfdefect.losses import CIoULoss, SoftmaxFocalLoss
from tfdefect.models.prediction_head import predict_per_anchor
from tfdefect.models.preprocessing import image_input
from tfdefect.ops.anchors import Level
from tfdefect.ops.assigners import assign_by_iou
from tfdefect.ops.coder import decode_deltas


class ToyConfig(Config):
    detector_class = f"{__name__}:Toy"

    family: Literal["toy"] = "toy"
    model: ModelSettings = ModelSettings(size=(64, 64))
    loss: Settings = Settings()

    def anchor_shapes(self):
        return np.float32([[16, 16]])


class Toy(Detector):
    loss_names = ("box_loss", "class_loss")

    @staticmethod
    def build_network(num_classes, settings):
        images, normalised = image_input(settings.size)
        maps = [keras.Sequential([keras.layers.Conv2D(8, 8, 8, name="patches")], name="backbone")(normalised)]
        biases = {"boxes": [0.0] * 4, "classes": [0.0] * (num_classes + 1)}
        return keras.Model(images, {name: predict_per_anchor(maps, [1], bias, name) for name, bias in biases.items()})

    def __init__(self, network, config, metadata, **kwargs):
        super().__init__(network, config, metadata, [Level(8, 8, 8, config.anchor_shapes())], **kwargs)

    def decode(self, outputs):
        return decode_deltas(outputs["boxes"], self.anchors), tf.nn.softmax(outputs["classes"])[..., 1:]

    def losses(self, outputs, targets, epoch):
        boxes, labels, weights = self.match(targets, assign_by_iou(targets.boxes, targets.valid, self.anchors))
        positive = tf.cast(labels >= 0, tf.float32)
        box_loss = CIoULoss()(boxes, self.decode(outputs)[0], positive)
        class_loss = SoftmaxFocalLoss()(tf.one_hot(labels + 1, self.num_classes + 1), outputs["classes"], weights)
        return {"box_loss": box_loss, "class_loss": class_loss}, tf.reduce_sum(positive)


@pytest.mark.slow
def test_it_is_checked_trained_and_loaded(scenes, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "toy", ToyConfig(preset="toy"))
    monkeypatch.setitem(FAMILIES, "toy", ToyConfig)  # which follows from PRESETS on import
    assert tfdefect.check_data(scenes, model="toy").box_stats.anchors.tolist() == [[16, 16]]
    run = tfdefect.train(scenes, "toy", tmp_path, epochs=8, settings={"train.rate": 1e-2, "train.batch_size": 4})
    losses = [float(row["loss"]) for row in run.read_history()]
    assert losses[-1] < losses[0] and isinstance(tfdefect.load_detector(run), Toy)
    assert tfdefect.evaluate(run, scenes).metrics["classes"] == run.evaluation.metrics["classes"]
