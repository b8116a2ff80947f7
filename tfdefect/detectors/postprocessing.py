"""From images to padded detections inside a graph, for `Detector.predict` and the SavedModel."""

from collections.abc import Callable

import tensorflow as tf

from tfdefect.metadata import MIN_DEFECT_SCORE_NODE, Metadata
from tfdefect.ops.nms import nms_with_cutoff
from tfdefect.ops.resize import letterbox
from tfdefect.verdicts import Criteria

# uint8 [N,H,W,3] of the input size → boxes [N,A,4] in input pixels and scores [N,A,K]
DenseFunction = Callable[[tf.Tensor], tuple[tf.Tensor, ...]]
PaddedDetections = dict[str, tf.Tensor]  # as `detections_spec` describes
# Only the CPU has decoders and area resizing, so whole photos stay there and only the network's inputs go to a GPU.
HOST = "CPU:0"


def detect_images(dense: DenseFunction, model: Metadata, images: tf.Tensor) -> PaddedDetections:
    """For uint8 [N,H,W,3] images of any one size, each seen whole. Boxes are in their pixels."""
    with tf.device(HOST):
        inputs, extent = letterbox(images, model.size, model.stretch)
    extents, sizes = (tf.tile(pair[None], [tf.shape(images)[0], 1]) for pair in (extent, width_and_height(images)))
    return detect_letterboxed(dense, model, inputs, extents, sizes)


def detect_letterboxed(
    dense: DenseFunction, model: Metadata, inputs: tf.Tensor, extents: tf.Tensor, sizes: tf.Tensor
) -> PaddedDetections:
    """`extents` and `sizes` are [N,2]: each photo's width and height in its input, and before letterboxing."""
    limit = model.max_detections

    def suppress(photo: tuple[tf.Tensor, ...]) -> PaddedDetections:
        boxes, scores, extent, size = photo
        boxes, *rest = nms_with_cutoff(boxes, scores, extent, model.score_floor, model.nms_iou, limit, model.vote)
        return pad_detections(limit, boxes * tf.tile(size / extent, [2]), *rest)

    boxes, scores, *_ = dense(inputs)
    scores = tf.debugging.check_numerics(scores, "The model's scores")  # else the photo would pass as clean
    return tf.map_fn(suppress, (boxes, scores, extents, sizes), fn_output_signature=detections_spec(limit))


def width_and_height(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.gather(tf.shape(images), [2, 1]), tf.float32)


def pad_detections(
    max_detections: int, boxes: tf.Tensor, scores: tf.Tensor, labels: tf.Tensor, cutoff: tf.Tensor
) -> PaddedDetections:
    spare = [0, max_detections - tf.size(scores)]
    return {
        "boxes": tf.pad(boxes, [spare, [0, 0]]),
        "scores": tf.pad(scores, [spare]),
        "classes": tf.pad(labels, [spare], constant_values=-1),
        "num_detections": tf.size(scores),
        "cutoff": cutoff,
    }


def detections_spec(max_detections: int) -> dict[str, tf.TensorSpec]:
    return {
        "boxes": tf.TensorSpec([max_detections, 4], tf.float32),
        "scores": tf.TensorSpec([max_detections], tf.float32),
        "classes": tf.TensorSpec([max_detections], tf.int32),
        "num_detections": tf.TensorSpec([], tf.int32),
        "cutoff": tf.TensorSpec([], tf.float32),  # the best score that a limit may have dropped, or 0
    }


def flag_crowded(found: PaddedDetections, model: Metadata) -> PaddedDetections:
    """With `crowded` in place of `cutoff`: whether what a limit dropped may hold a defect that deserved a review."""
    outputs = dict(found)
    cutoff = outputs.pop("cutoff")
    lowest = tf.constant(Criteria.for_model(model).min_defect_score, tf.float32, name=MIN_DEFECT_SCORE_NODE)
    return outputs | {"crowded": (cutoff > 0) & (cutoff >= lowest)}
