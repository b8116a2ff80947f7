"""The fixed-shape records that go into the compiled step."""

from typing import NamedTuple

import tensorflow as tf


class Targets(NamedTuple):
    """The labelled boxes of a batch, padded to M a photo."""

    boxes: tf.Tensor  # [B,M,4] float32, input pixels
    labels: tf.Tensor  # [B,M] int32
    valid: tf.Tensor  # [B,M] bool: an object to find
    ignore: tf.Tensor  # [B,M] bool: a region that is neither object nor background


class Batch(NamedTuple):
    images: tf.Tensor  # [B,H,W,3] uint8
    extents: tf.Tensor  # [B,2] float32: width and height of the photo within its image; the rest is padding
    targets: Targets
