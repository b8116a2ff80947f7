"""Letterboxing photos to the network's input inside a graph, as `ops.letterbox` does on the host."""

import tensorflow as tf

from tfdefect.ops.letterbox import PAD_GREY


def resize(images: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Resize uint8 [N,H,W,3] to `size` (height, width): by area where it shrinks, else bilinearly."""
    shrinks = tf.reduce_all(size <= tf.shape(images)[1:3])
    resized = tf.cond(shrinks, lambda: tf.image.resize(images, size, "area"), lambda: tf.image.resize(images, size))
    return tf.cast(resized + 0.5, tf.uint8)


def letterbox(images: tf.Tensor, size: tuple[int, int], stretch: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """uint8 [N,H,W,3] → uint8 [N,*size,3], and the [2] width and height that the photos take up in it."""
    photo_size = tf.cast(tf.shape(images)[1:3], tf.float64)
    target = tf.constant(size, tf.float64)
    scaled = tf.cast(tf.maximum(photo_size * tf.reduce_min(target / photo_size) + 0.5, 1), tf.int32)
    new_size = tf.constant(size) if stretch else scaled
    below, right = tf.unstack(size - new_size)
    resized = tf.cast(resize(images, new_size), tf.int32)
    padded = tf.pad(resized, [[0, 0], [0, below], [0, right], [0, 0]], constant_values=PAD_GREY)
    return tf.ensure_shape(tf.cast(padded, tf.uint8), [None, *size, 3]), tf.cast(tf.reverse(new_size, [0]), tf.float32)
