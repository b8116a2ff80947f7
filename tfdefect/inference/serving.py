"""The SavedModel's signatures: photos in, detections out, with nothing but TensorFlow's own ops."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from tfdefect.inference.metadata import Metadata
from tfdefect.ops.decoding import decode_upright
from tfdefect.ops.nms import select
from tfdefect.ops.resize import letterbox

Dense = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
PAIR = tf.TensorSpec([2], tf.float32)


def serve_pixels(dense: Dense, model: Metadata, images: tf.Tensor) -> dict[str, tf.Tensor]:
    """Detections for uint8 [N,H,W,3] RGB photos of any size."""
    inputs, extent = letterbox(images, model.size, model.stretch)
    each = [tf.shape(images)[0], 1]
    return _detect(dense, model, inputs, tf.tile(extent[None], each), tf.tile(_width_and_height(images)[None], each))


def serve_files(dense: Dense, model: Metadata, images: tf.Tensor) -> dict[str, tf.Tensor]:
    """Detections for [N] JPEG or PNG files, which may differ in size."""

    def fit(file: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        photo = decode_upright(file)[None]
        inputs, extent = letterbox(photo, model.size, model.stretch)
        return inputs[0], extent, _width_and_height(photo)

    signature = tf.TensorSpec([*model.size, 3], tf.uint8), PAIR, PAIR
    return _detect(dense, model, *tf.map_fn(fit, images, fn_output_signature=signature))


def _width_and_height(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.shape(images)[2:0:-1], tf.float32)


def _detect(
    dense: Dense, model: Metadata, inputs: tf.Tensor, extents: tf.Tensor, sizes: tf.Tensor
) -> dict[str, tf.Tensor]:
    most = model.max_detections

    def finish(photo: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        boxes, scores, extent, size = photo
        boxes, scores, labels = select(boxes, scores, extent, model.score_floor, model.nms_iou, most)
        spare = [0, most - tf.size(scores)]
        return {
            "boxes": tf.pad(boxes * tf.tile(size / extent, [2]), [spare, [0, 0]]),
            "scores": tf.pad(scores, [spare]),
            "classes": tf.pad(labels, [spare], constant_values=-1),
            "num_detections": tf.size(scores),
        }

    signature = {
        "boxes": tf.TensorSpec([most, 4], tf.float32),
        "scores": tf.TensorSpec([most], tf.float32),
        "classes": tf.TensorSpec([most], tf.int32),
        "num_detections": tf.TensorSpec([], tf.int32),
    }
    boxes, scores = dense(inputs)
    scores = tf.debugging.check_numerics(scores, "The model's scores")  # else the photo would pass as clean
    return tf.map_fn(finish, (boxes, scores, extents, sizes), fn_output_signature=signature)
