"""Batches as `Detector.fit` takes them: `(images, {"boxes": ..., "labels": ...})`.

images   [B,H,W,3] RGB from 0 to 255
boxes    [B,M,4] xyxy in pixels of those images; padded or ragged
labels   [B,M] from 0, with -1 for padding; a box of four zeros is padding too
ignore   [B,M] bool, optional: a region that is neither object nor background
extents  [B,2] optional: width and height of the photo within its image; the rest is padding
"""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfdefect.errors import UserError
from tfdefect.metadata import Metadata
from tfdefect.ops.resize import letterbox
from tfdefect.pipeline.batch import Batch, Targets

Labels = dict[str, tf.Tensor]

ROW_COUNTS = (16, 64, 256, 1024)
MAX_NORMALISED = 3  # ImageNet's normalisation takes 255 to 2.64


def from_batch(batch: Batch, flag_dtype: tf.DType = tf.bool) -> tuple[tf.Tensor, Labels]:
    boxes, labels, valid, ignore = batch.targets
    labels = tf.where(valid | ignore, labels, -1)
    return batch.images, {
        "boxes": boxes,
        "labels": labels,
        "ignore": tf.cast(ignore, flag_dtype),
        "extents": batch.extents,
    }


def to_batch(images: tf.Tensor, labels: Any = None, sample_weight: Any = None) -> Batch:
    """Also pads what is ragged, and fills in what is optional."""
    if not isinstance(labels, Mapping) or not {"boxes", "labels"} <= labels.keys() or images.shape.rank != 4:
        raise UserError('A detector learns from batches (images [B,H,W,3], {"boxes": [B,M,4], "labels": [B,M]}).')
    if isinstance(images, tf.RaggedTensor) or sample_weight is not None:
        raise UserError("A detector takes no sample weights, and a batch's images must be resized or padded alike.")
    indices = _padded(tf.cast(labels["labels"], tf.int32), -1)
    boxes = tf.reshape(_padded(tf.cast(labels["boxes"], tf.float32), 0.0), [*tf.unstack(tf.shape(indices)), 4])
    ignore = _padded(tf.cast(labels["ignore"], tf.bool), False) if "ignore" in labels else tf.zeros_like(indices, bool)
    whole = tf.tile([[tf.shape(images)[2], tf.shape(images)[1]]], [tf.shape(images)[0], 1])
    boxes = tf.where(indices[..., None] >= 0, boxes, 0.0)
    used = tf.reduce_any(boxes != 0, axis=-1)
    targets = Targets(boxes, tf.maximum(indices, 0), used & ~ignore, used & ignore)
    return Batch(images, tf.cast(labels.get("extents", whole), tf.float32), targets)


def checked_batch(model: Metadata, *element: Any) -> Batch:
    """`to_batch` with uint8 images. It fails on the usual mix-ups, on which a model would train and learn nothing."""
    images, extents, targets = to_batch(*element)
    used = tf.boolean_mask(targets.boxes, targets.valid)
    _require(targets.labels < len(model.classes), f"Labels must run from 0 to {len(model.classes) - 1}.")
    _require((tf.size(used) == 0) | (tf.reduce_max(used) > 1), "Boxes must be in pixels, not from 0 to 1.")
    _require(used[:, 2:] >= used[:, :2], "Boxes must be (left, top, right, bottom).")
    _require(used[:, :2] < tf.cast(tf.shape(images)[2:0:-1], tf.float32), "Boxes must lie in their images.")
    return Batch(as_uint8(images), extents, targets)


def letterbox_batch(model: Metadata, batch: Batch) -> Batch:
    """A batch of uint8 images of any one size, at the model's input size and with at least one row of targets."""
    images, extents, (boxes, *rest) = batch
    if images.shape[1:] != (*model.size, 3):
        images, extent = letterbox(images, model.size, model.stretch)
        scale = extent / tf.cast(tf.shape(batch.images)[2:0:-1], tf.float32)
        extents, boxes = extents * scale, boxes * tf.tile(scale, [2])
    # XLA compiles again for each number of rows that it meets, so a number that varies is rounded up.
    count = tf.shape(boxes)[1]
    rows = rest[0].shape[1] or tf.reduce_min(
        tf.where(count <= ROW_COUNTS, ROW_COUNTS, tf.maximum(count, ROW_COUNTS[-1]))
    )
    spare = [[0, 0], [0, rows - count]]
    return Batch(images, extents, Targets(tf.pad(boxes, [*spare, [0, 0]]), *(tf.pad(each, spare) for each in rest)))


def as_uint8(images: tf.Tensor) -> tf.Tensor:
    if images.dtype == tf.uint8:
        return images
    images = tf.cast(images, tf.float32)
    largest = tf.reduce_max(tf.abs(images))
    _require((largest == 0) | (largest > MAX_NORMALISED), "Pixels must run from 0 to 255, and not be normalised.")
    return tf.saturate_cast(tf.round(images), tf.uint8)


def _padded(values: tf.Tensor | tf.RaggedTensor, padding: object) -> tf.Tensor:
    return values.to_tensor(padding) if isinstance(values, tf.RaggedTensor) else values


def _require(condition: tf.Tensor, message: str) -> None:
    tf.debugging.Assert(tf.reduce_all(condition), [message])
