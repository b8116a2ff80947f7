"""The SavedModel's signatures: photos in, detections out, with nothing but TensorFlow's own ops."""

from collections.abc import Callable

import tensorflow as tf

from tfdefect.detectors.postprocessing import (
    HOST,
    DenseFunction,
    PaddedDetections,
    detect_images,
    detect_letterboxed,
    detections_spec,
    pad_detections,
    width_and_height,
)
from tfdefect.inference import tile_geometry as geometry
from tfdefect.inference.tiling import Tiler
from tfdefect.metadata import Metadata
from tfdefect.ops.decode_image import decode_upright
from tfdefect.ops.nms import multiclass_nms
from tfdefect.ops.resize import letterbox

PAIR = tf.TensorSpec([2], tf.float32)
TILE_BATCH = 8


class Signatures:
    """Both signatures. They share the graphs for decoding and for tiles, which are slow to trace and to load."""

    def __init__(self, dense: DenseFunction, model: Metadata, dense_one: DenseFunction | None = None) -> None:
        """`dense_one` takes the place of `dense` for a request of one photo."""
        self._dense = _by_batch_size(dense, dense_one) if dense_one else dense
        self._model, self._tiler = model, Tiler.for_model(model)
        self._decode = tf.function(decode_upright, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
        self._detect_tiled = tf.function(
            lambda photo, whole: _detect_tiled(dense, model, self._tiler, photo, whole),
            input_signature=[tf.TensorSpec([None, None, 3], tf.uint8), detections_spec(model.max_detections)],
            autograph=False,
        )

    def pixels(self, images: tf.Tensor) -> PaddedDetections:
        """Detections for uint8 [N,H,W,3] RGB photos of any size."""
        sizes = tf.tile(width_and_height(images)[None], [tf.shape(images)[0], 1])
        return self._add_tiles(detect_images(self._dense, self._model, images), sizes, lambda index: images[index])

    def files(self, images: tf.Tensor) -> PaddedDetections:
        """Detections for [N] JPEG or PNG files, which may differ in size."""
        model = self._model

        def load(file: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            photo = self._decode(file)[None]
            inputs, extent = letterbox(photo, model.size, model.stretch)
            return inputs[0], extent, width_and_height(photo)

        signature = tf.TensorSpec([*model.size, 3], tf.uint8), PAIR, PAIR
        with tf.device(HOST):
            inputs, extents, sizes = tf.map_fn(load, images, fn_output_signature=signature)
        whole = detect_letterboxed(self._dense, model, inputs, extents, sizes)
        # A photo that needs tiles is decoded again, so that a request's large photos are never all in memory.
        return self._add_tiles(whole, sizes, lambda index: self._decode(images[index]))

    def _add_tiles(
        self, whole: PaddedDetections, sizes: tf.Tensor, photo_at: Callable[[tf.Tensor], tf.Tensor]
    ) -> PaddedDetections:
        """Merge the whole views' detections with those of tiles, for the photos that `predict` would tile."""

        def tile_if_large(item: tuple[tf.Tensor, PaddedDetections]) -> PaddedDetections:
            index, found = item
            width, height = tf.unstack(tf.cast(sizes[index], tf.int32))
            assert self._tiler.tile is not None
            large = geometry.exceeds_tile(height, width, self._tiler.tile, self._tiler.max_downscale)

            def tiled() -> PaddedDetections:
                with tf.device(HOST):
                    photo = photo_at(index)
                return self._detect_tiled(photo, found)

            return tf.cond(large, tiled, lambda: found)

        photos, signature = (tf.range(tf.shape(sizes)[0]), whole), detections_spec(self._model.max_detections)
        return tf.map_fn(tile_if_large, photos, parallel_iterations=1, fn_output_signature=signature)


def _by_batch_size(many: DenseFunction, one: DenseFunction) -> DenseFunction:
    return lambda images: tf.cond(tf.shape(images)[0] == 1, lambda: one(images[:1]), lambda: many(images))


def _detect_tiled(
    dense: DenseFunction, model: Metadata, tiler: Tiler, photo: tf.Tensor, whole: PaddedDetections
) -> PaddedDetections:
    height, width, limit = tf.shape(photo)[0], tf.shape(photo)[1], model.max_detections
    assert tiler.tile is not None
    tiles = tf.cast(geometry.tile_windows(tf.experimental.numpy, height, width, tiler.tile), tf.int32)

    def add_batch(start: tf.Tensor, views: PaddedDetections) -> tuple[tf.Tensor, PaddedDetections]:
        end = start + TILE_BATCH
        end += tf.cast(end + 1 == tf.shape(tiles)[0], tf.int32)  # a last tile is not left to a slow batch of one
        with tf.device(HOST):
            crops = tf.map_fn(
                lambda window: photo[window[1] : window[3], window[0] : window[2]],
                tiles[start:end],
                fn_output_signature=tf.TensorSpec([None, None, 3], tf.uint8),
            )
        found = detect_images(dense, model, crops)
        return end, {key: tf.concat([views[key], found[key]], axis=0) for key in views}

    _, views = tf.while_loop(
        lambda start, _: start < tf.shape(tiles)[0],
        add_batch,
        (0, {key: value[None] for key, value in whole.items()}),
        shape_invariants=(tf.TensorShape([]), {key: [None] + value.shape for key, value in whole.items()}),  # noqa: RUF005
        parallel_iterations=1,
    )
    windows = tf.cast(tf.concat([[[0, 0, width, height]], tiles], axis=0), tf.float32)
    pooled = tf.reshape(views["scores"], [-1])
    scores, best = tf.math.top_k(
        pooled, tf.minimum(tiler.merge_top_k, tf.size(pooled))
    )  # padding scores 0 and has no class
    seen_in, labels = tf.gather(windows, best // limit), tf.gather(tf.reshape(views["classes"], [-1]), best)
    boxes = tf.gather(tf.reshape(views["boxes"], [-1, 4]), best) + tf.tile(seen_in[:, :2], [1, 2])
    boxes = geometry.extend_cut_boxes(tf.experimental.numpy, boxes, scores, labels, seen_in)
    by_class = scores[:, None] * tf.one_hot(labels, len(model.classes))
    return pad_detections(*multiclass_nms(boxes, by_class, windows[0, 2:], 0.0, tiler.merge_iou, limit), limit)
