"""The SavedModel's signatures: photos in, detections out, with nothing but TensorFlow's own ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfdefect.detectors.postprocessing import (
    HOST,
    DenseFunction,
    PaddedDetections,
    detect_images,
    detect_letterboxed,
    detections_spec,
    flag_crowded,
    pad_detections,
    width_and_height,
)
from tfdefect.inference.views.backend import Found
from tfdefect.inference.views.viewer import Viewer
from tfdefect.metadata import Metadata
from tfdefect.ops.decode_image import decode_upright
from tfdefect.ops.nms import nms_with_cutoff, top_k
from tfdefect.ops.resize import letterbox

PAIR, PHOTO = tf.TensorSpec([2], tf.float32), tf.TensorSpec([None, None, 3], tf.uint8)
FOUND = Found(tf.TensorSpec([None, 4], tf.float32), tf.TensorSpec([None], tf.float32), tf.TensorSpec([None], tf.int32))
VIEW_BATCH = 8

PhotoAt = Callable[[tf.Tensor], tf.Tensor]  # an index → uint8 [H,W,3]


class Signatures:
    """Both signatures. They share the graphs for decoding and for further views, which are slow to trace and load."""

    def __init__(self, dense: DenseFunction, model: Metadata, dense_one: DenseFunction | None = None) -> None:
        """`dense_one` takes the place of `dense` for a batch of one."""
        self._dense = _by_batch_size(dense, dense_one) if dense_one else dense
        self.model, self._viewer = model, Viewer(model)
        self._decode = _traced(decode_upright, tf.TensorSpec([], tf.string))
        self._look_again = _traced(self._detect_further, PHOTO, detections_spec(model.max_detections))
        self.detect_windows = _traced(self._detect_windows, PHOTO, tf.TensorSpec([None, 4], tf.int32))
        self.nms = _traced(self._nms, FOUND, PAIR, tf.TensorSpec([], tf.float32))

    def trace(self) -> dict[str, Any]:
        """The signatures by name."""

        def signature(detect: Callable[[tf.Tensor], PaddedDetections], spec: tf.TensorSpec) -> Any:
            return _traced(lambda images: flag_crowded(detect(images), self.model), spec)

        return {
            "serving_default": signature(self.pixels, tf.TensorSpec([None, *PHOTO.shape], tf.uint8, "images")),
            "encoded": signature(self.files, tf.TensorSpec([None], tf.string, "images")),
        }

    def pixels(self, images: tf.Tensor) -> PaddedDetections:
        """Detections for uint8 [N,H,W,3] RGB photos of any size."""
        sizes = tf.tile(width_and_height(images)[None], [tf.shape(images)[0], 1])
        return self._add_views(detect_images(self._dense, self.model, images), sizes, lambda index: images[index])

    def files(self, images: tf.Tensor) -> PaddedDetections:
        """Detections for [N] JPEG or PNG files, which may differ in size."""

        def photo_at(index: tf.Tensor) -> tf.Tensor:
            with tf.device(HOST):
                return self._decode(images[index])

        if self.model.views != "closer":
            # A photo that needs more views is decoded again, so that a request's large photos are never all in memory.
            return self._add_views(*self._detect_each(photo_at, tf.range(tf.size(images))), photo_at)

        def examine(index: tf.Tensor) -> PaddedDetections:
            photo = photo_at(index)
            whole = self.detect_windows(photo, tf.concat([[0, 0], _Graph(self, photo).size], axis=0)[None])
            return self._look_again(photo, {key: values[0] for key, values in whole.items()})

        return self._one_by_one(examine, tf.range(tf.size(images)))

    def _one_by_one(self, examine: Callable[..., PaddedDetections], items: object) -> PaddedDetections:
        signature = detections_spec(self.model.max_detections)
        return tf.map_fn(examine, items, parallel_iterations=1, fn_output_signature=signature)

    def _detect_each(self, picture_of: PhotoAt, items: tf.Tensor) -> tuple[PaddedDetections, tf.Tensor]:
        """One batch of whole views, of pictures of any sizes. Also gives their [N,2] widths and heights."""
        model = self.model

        def load(item: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            picture = picture_of(item)[None]
            inputs, extent = letterbox(picture, model.size, model.stretch)
            return inputs[0], extent, width_and_height(picture)

        signature = tf.TensorSpec([*model.size, 3], tf.uint8), PAIR, PAIR
        with tf.device(HOST):
            inputs, extents, sizes = tf.map_fn(load, items, fn_output_signature=signature)
        return detect_letterboxed(self._dense, model, inputs, extents, sizes), sizes

    def _add_views(self, whole: PaddedDetections, sizes: tf.Tensor, photo_at: PhotoAt) -> PaddedDetections:
        """Look again at those photos that `predict` would."""

        def examine(item: tuple[tf.Tensor, PaddedDetections]) -> PaddedDetections:
            index, found = item

            def look_again() -> PaddedDetections:
                with tf.device(HOST):
                    photo = photo_at(index)
                return self._look_again(photo, found)

            return tf.cond(tf.identity(self._viewer.looks_again(sizes[index])), look_again, lambda: found)

        return self._one_by_one(examine, (tf.range(tf.shape(sizes)[0]), whole))

    def _detect_further(self, photo: tf.Tensor, whole: PaddedDetections) -> PaddedDetections:
        graph = _Graph(self, photo, whole["cutoff"])
        found = self._viewer.look_again(graph, _as_found(whole))
        boxes, scores, labels = (values[found.scores > 0] for values in found)
        return pad_detections(self.model.max_detections, boxes, scores, labels, graph.cutoff)

    def _detect_windows(self, photo: tf.Tensor, windows: tf.Tensor) -> PaddedDetections:
        """[V,...] detections, each in the pixels of its own window."""

        def crop(window: tf.Tensor) -> tf.Tensor:
            return photo[window[1] : window[3], window[0] : window[2]]

        def add_batch(index: tf.Tensor, batches: dict[str, tf.TensorArray]) -> tuple[tf.Tensor, object]:
            found, _ = self._detect_each(crop, windows[index * VIEW_BATCH :][:VIEW_BATCH])
            return index + 1, {key: batches[key].write(index, found[key]) for key in batches}

        count = (tf.shape(windows)[0] + VIEW_BATCH - 1) // VIEW_BATCH
        batches = {
            key: tf.TensorArray(spec.dtype, count, infer_shape=False, element_shape=[None, *spec.shape])
            for key, spec in detections_spec(self.model.max_detections).items()
        }
        _, batches = tf.while_loop(lambda index, _: index < count, add_batch, (0, batches), parallel_iterations=1)
        return {key: values.concat() for key, values in batches.items()}

    def _nms(self, found: Found, size: tf.Tensor, iou_threshold: tf.Tensor) -> PaddedDetections:
        by_class, limit = (
            found.scores[:, None] * tf.one_hot(found.labels, len(self.model.classes)),
            self.model.max_detections,
        )
        return pad_detections(limit, *nms_with_cutoff(found.boxes, by_class, size, 0.0, iou_threshold, limit))


class _Graph:
    """The `Backend` of one photo. It keeps the best score that a limit may have dropped."""

    xp = tf.experimental.numpy

    def __init__(self, signatures: Signatures, photo: tf.Tensor, cutoff: tf.Tensor | float = 0.0) -> None:
        self._signatures, self._photo, self.size = signatures, photo, tf.gather(tf.shape(photo), [1, 0])
        self.cutoff = cutoff

    def detect(self, windows: tf.Tensor) -> tuple[Found, tf.Tensor]:
        boxes, scores, labels = self._keep_cutoff(self._signatures.detect_windows(self._photo, windows))
        boxes += tf.cast(tf.tile(windows[:, None, :2], [1, 1, 2]), tf.float32)
        views = tf.range(tf.size(scores)) // self._signatures.model.max_detections
        return Found(tf.reshape(boxes, [-1, 4]), tf.reshape(scores, [-1]), tf.reshape(labels, [-1])), views

    def top_k(self, scores: tf.Tensor, k: int) -> tf.Tensor:
        _, indices, cutoff = top_k(scores, k)
        self.cutoff = tf.maximum(self.cutoff, cutoff)
        return indices

    def nms(self, found: Found, iou_threshold: float) -> Found:
        return self._keep_cutoff(
            self._signatures.nms(found, tf.cast(self.size, tf.float32), tf.constant(iou_threshold))
        )

    def cond(self, condition: tf.Tensor, if_true: Callable[[], Found], if_false: Callable[[], Found]) -> Found:
        def branch(run: Callable[[], Found], cutoff: tf.Tensor = self.cutoff) -> tuple[Found, tf.Tensor]:
            self.cutoff = cutoff  # both are traced, and a tensor leaves one only as its result
            return run(), self.cutoff

        found, self.cutoff = tf.cond(condition, lambda: branch(if_true), lambda: branch(if_false))
        return found

    def _keep_cutoff(self, padded: PaddedDetections) -> Found:
        self.cutoff = tf.maximum(self.cutoff, tf.reduce_max(padded["cutoff"]))
        return _as_found(padded)


def _as_found(padded: PaddedDetections) -> Found:
    return Found(padded["boxes"], padded["scores"], padded["classes"])


def _traced(function: Callable[..., object], *signature: object) -> Any:
    return tf.function(function, input_signature=signature, autograph=False)


def _by_batch_size(many: DenseFunction, one: DenseFunction) -> DenseFunction:
    return lambda images: tf.cond(tf.shape(images)[0] == 1, lambda: one(images[:1]), lambda: many(images))
