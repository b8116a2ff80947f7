"""Small inputs shared by the tests of the training core."""

import numpy as np
import tensorflow as tf

from tfdefect.config import preset
from tfdefect.metadata import default_metadata
from tfdefect.pipeline.batch import Batch, Targets
from tfdefect.training.distributed.devices import choose_devices
from tfdefect.training.trainer import build_step


def random_boxes(random, shape, side=128, smallest=4, largest=60):
    sizes = random.uniform(smallest, largest, (*shape, 2))
    corners = random.uniform(0, side - sizes)
    return np.concatenate([corners, corners + sizes], axis=-1).astype(np.float32)


def targets_of(boxes, labels=None, valid=True, ignore=False):
    boxes = np.asarray(boxes, np.float32)
    shape = boxes.shape[:2]
    labels = np.zeros(shape, np.int32) if labels is None else np.asarray(labels, np.int32)
    return Targets(*map(tf.constant, (boxes, labels, np.broadcast_to(valid, shape), np.broadcast_to(ignore, shape))))


def painted_batch(size, boxes, labels, valid=True):
    """Black images in which each box is filled with the colour channel of its label."""
    images = np.zeros((len(boxes), *size, 3), np.uint8)
    for image, photo_boxes, photo_labels in zip(images, boxes, labels, strict=True):
        for (left, top, right, bottom), label in zip(np.asarray(photo_boxes, int), photo_labels, strict=True):
            image[top:bottom, left:right, label] = 255
    extents = tf.constant([size[::-1]] * len(boxes), tf.float32)
    return Batch(tf.constant(images), extents, targets_of(boxes, labels, valid))


def two_object_batch(size, valid=True):
    """Two images with an object of each of two classes."""
    boxes = np.array([[[4, 6, 24, 22], [34, 30, 58, 60]], [[36, 4, 60, 24], [6, 34, 26, 58]]]) * min(size) / 64
    return painted_batch(size, boxes.round(), [[0, 1], [0, 1]], valid)


def small_step(name, settings=()):
    """A training step for a preset, without pretrained weights and at the smallest input that it takes."""
    small = {"model.pretrained": False, "train.batch_size": 2, "machine.precision": "float32"}
    config = preset(name).with_settings(small | ({} if name.startswith("ssd") else {"model.size": 64}) | dict(settings))
    return build_step(config, default_metadata(config, ("a", "b")), choose_devices(config))
