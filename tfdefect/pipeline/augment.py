"""Augmentation of a whole batch at fixed shapes, so that it compiles into the training step.

Each output image is cut into panels: four for a mosaic, else one. A panel shows one photo of the batch through one
transform (transpose, flip, zoom, shift), which moves its pixels and its boxes alike.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfdefect.config.sections import AugmentSettings
from tfdefect.ops.boxes import area, centres, sizes
from tfdefect.ops.letterbox import PAD_GREY
from tfdefect.pipeline.batch import Batch, Targets
from tfdefect.pipeline.views import MIN_VISIBLE

MIN_SIDE = 1.0  # pixels
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Panels(NamedTuple):
    """For P panels an image: output = `gain` · (photo's x and y, swapped if `transposed`) + `shift`."""

    frames: tf.Tensor  # [B,P,4] xyxy in the output
    sources: tf.Tensor  # [B,P] photo in the batch
    transposed: tf.Tensor  # [B,P,1] bool
    gain: tf.Tensor  # [B,P,2], negative where flipped
    shift: tf.Tensor  # [B,P,2]


def augment(batch: Batch, settings: AugmentSettings, mosaic: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, Targets]:
    """Float32 [B,H,W,3] images from 0 to 255 and their targets. `mosaic` is the share of mosaics; `seed` is [2]."""
    # One draw serves every choice, because each random op adds to XLA's compile time.
    draws = tf.random.stateless_uniform([keras.ops.shape(batch.images)[0], 4 if settings.mosaic else 1, 17], seed)
    panels = _random_panels(batch, settings, mosaic, draws[..., :14])
    return _jitter_colours(_warp_pixels(batch, panels), settings, draws[:, 0, 14:]), _warp_targets(
        batch.targets, panels
    )


def _random_panels(batch: Batch, settings: AugmentSettings, mosaic: tf.Tensor, draws: tf.Tensor) -> Panels:
    count, height, width, _ = keras.ops.shape(batch.images)
    is_mosaic, centre, partner, transpose, flip, zoom, is_focused, pick, position, jitter = tf.split(
        draws, [1, 2, 1, 1, 2, 1, 1, 1, 2, 2], axis=-1
    )
    canvas = tf.constant([width, height], tf.float32)
    centre = tf.where(is_mosaic[:, :1] < mosaic, tf.round((0.3 + 0.4 * centre[:, :1]) * canvas), canvas)
    beyond = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)[: draws.shape[1]]
    start, end = tf.where(beyond, centre, 0.0), tf.where(beyond, canvas, centre)

    others = 1 + tf.cast(partner[..., 0] * tf.cast(count - 1, tf.float32), tf.int32)
    sources = (tf.range(count)[:, None] + tf.where(beyond.any(axis=1), others, 0)) % count
    transposed = transpose < settings.transpose
    flipped = flip < [settings.flip, settings.flip_vertical]
    scale = tf.exp((2 * zoom - 1) * settings.zoom)
    gain = tf.where(flipped, -scale, scale)
    extent = _swap(tf.gather(batch.extents, sources), transposed) * scale
    flip_shift = tf.where(flipped, extent, 0.0)

    # Between these two corners the photo covers its panel or, if it is smaller, lies whole inside it.
    slack = end - start - extent
    offset = position * slack
    if settings.focus:
        box, found = _pick_small_box(batch.targets, sources, pick)
        margin = tf.minimum(_swap(sizes(box), transposed) * scale, end - start) / 2
        wanted = margin + position * (end - start - 2 * margin) - (_swap(centres(box), transposed) * gain + flip_shift)
        wanted = tf.clip_by_value(wanted, tf.minimum(slack, 0), tf.maximum(slack, 0))
        offset = tf.where(found & (is_focused < settings.focus), wanted, offset)
    offset += (2 * jitter - 1) * settings.translate * (end - start)
    return Panels(tf.concat([start, end], axis=-1), sources, transposed, gain, start + offset + flip_shift)


def _pick_small_box(targets: Targets, sources: tf.Tensor, draw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A [B,P,4] box of each panel's photo, with odds inverse to its side, and [B,P,1] whether there was any."""
    weights = tf.where(targets.valid, tf.math.rsqrt(tf.maximum(area(targets.boxes), 1)), 0.0)
    running = tf.gather(tf.cumsum(weights, axis=1), sources)
    total = running[..., -1:]
    last = keras.ops.shape(weights)[1] - 1
    index = tf.minimum(tf.reduce_sum(tf.cast(running <= draw * total, tf.int32), axis=-1), last)
    return tf.gather(tf.gather(targets.boxes, sources), index, batch_dims=2), total > 0


def _swap(pairs: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    return tf.where(where, pairs[..., ::-1], pairs)


def _warp_pixels(batch: Batch, panels: Panels) -> tf.Tensor:
    """[3,B,H,W]: each output pixel, sampled bilinearly from its panel's photo."""
    _, height, width, _ = batch.images.shape
    extents = _swap(tf.gather(batch.extents, panels.sources), panels.transposed)
    strides = _swap(tf.constant([1, width]), panels.transposed)

    def along(axis: int, length: int) -> list[tf.Tensor]:
        """[B,P,length] each: offsets of the two neighbours in the flat photo, the second's share, and inside."""
        gain, shift, extent, stride = (
            value[..., axis, None] for value in (panels.gain, panels.shift, extents, strides)
        )
        position = (tf.range(length, dtype=tf.float32) + 0.5 - shift) / gain
        inside = (position >= 0) & (position <= extent)
        position = tf.clip_by_value(position - 0.5, 0, extent - 1)
        low = tf.floor(position)
        high = tf.minimum(low + 1, extent - 1)
        start = panels.sources[..., None] * (height * width) if axis else 0
        return [
            start + tf.cast(low, tf.int32) * stride,
            start + tf.cast(high, tf.int32) * stride,
            position - low,
            inside,
        ]

    is_right = tf.range(width, dtype=tf.float32) >= panels.frames[:, 0, 2, None, None]
    is_below = tf.range(height, dtype=tf.float32)[:, None] >= panels.frames[:, 0, 3, None, None]

    def spread(values: tf.Tensor) -> tf.Tensor:
        """[B,P,H or 1,W or 1] → each output pixel's value, from its own panel."""
        if values.shape[1] == 1:
            return values[:, 0]
        by_panel = tf.unstack(values, axis=1)
        if values.shape[2] == 1:
            return tf.where(
                is_below, tf.where(is_right, by_panel[3], by_panel[2]), tf.where(is_right, by_panel[1], by_panel[0])
            )
        return tf.where(
            is_right, tf.where(is_below, by_panel[3], by_panel[1]), tf.where(is_below, by_panel[2], by_panel[0])
        )

    left, right, across, inside_x = (spread(values[:, :, None, :]) for values in along(0, width))
    top, bottom, down, inside_y = (spread(values[:, :, :, None]) for values in along(1, height))
    # Channels lead, so that the per-pixel shares broadcast over whole planes: on a CPU that is several times faster.
    pixels = tf.reshape(batch.images, [-1, 3])
    corners = top + left, top + right, bottom + left, bottom + right
    a, b, c, d = (tf.cast(tf.transpose(tf.gather(pixels, corner), [3, 0, 1, 2]), tf.float32) for corner in corners)
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return tf.where(inside_x & inside_y, upper + (lower - upper) * down, float(PAD_GREY))


def _warp_targets(targets: Targets, panels: Panels) -> Targets:
    """Every panel's boxes, clipped to it: [B,P·M]."""
    boxes, labels, valid, ignore = (tf.gather(values, panels.sources) for values in targets)
    frames, transposed, gain, shift = (
        v[:, :, None] for v in (panels.frames, panels.transposed, panels.gain, panels.shift)
    )
    first, second = (_swap(corner, transposed) * gain + shift for corner in tf.split(boxes, 2, axis=-1))
    moved = tf.concat([tf.minimum(first, second), tf.maximum(first, second)], axis=-1)
    clipped = tf.minimum(
        tf.maximum(moved, tf.tile(frames[..., :2], [1, 1, 1, 2])), tf.tile(frames[..., 2:], [1, 1, 1, 2])
    )
    visible = (area(clipped) >= MIN_VISIBLE * area(moved)) & (tf.reduce_min(sizes(clipped), axis=-1) >= MIN_SIDE)
    count = keras.ops.shape(boxes)[0]
    return Targets(
        tf.reshape(clipped, [count, -1, 4]), *(tf.reshape(v, [count, -1]) for v in (labels, valid & visible, ignore))
    )


def _jitter_colours(planes: tf.Tensor, settings: AugmentSettings, draws: tf.Tensor) -> tf.Tensor:
    """[3,B,H,W] → [B,H,W,3], with a change of saturation, of contrast about mid-grey and of brightness."""
    ranges = [settings.saturation, settings.contrast, settings.brightness]
    saturation, contrast, brightness = tf.unstack((1 + (2 * draws - 1) * ranges)[:, :, None, None], axis=1)
    grey, gain = tf.tensordot(LUMA, planes, 1), contrast * brightness
    planes = planes * (saturation * gain) + (grey * ((1 - saturation) * gain) + PAD_GREY * (brightness - gain))
    return tf.transpose(tf.clip_by_value(planes, 0, 255), [1, 2, 3, 0])
