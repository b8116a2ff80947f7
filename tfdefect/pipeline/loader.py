"""The tf.data pipelines. A training batch depends only on the seed and its step, so a resumed run repeats exactly."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from tfdefect.cpu import CORES
from tfdefect.pipeline.batch import Batch, Targets
from tfdefect.pipeline.views import View, Views


def training_batches(
    views: Views, batch_size: int, seed: int, first_step: int = 0, part: int = 0, parts: int = 1
) -> tf.data.Dataset:
    """Endless batches from `first_step` on, reshuffled at each pass; or one of `parts` equal slices of each."""
    count, share = len(views.photos), batch_size // parts

    @lru_cache(maxsize=4)
    def shuffled(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(count)

    def load(number: int) -> View:
        step, slot = divmod(number, share)
        position = step * batch_size + part * share + slot
        return views.draw(shuffled(position // count)[position % count], [seed, position, 1])

    return _batches(tf.data.Dataset.range(first_step * share, 2**62), load, views, share)


def shuffled_epoch(views: Views, batch_size: int, seed: int) -> tf.data.Dataset:
    """Every photo, in another order each time that this is iterated. The last batch is filled up with repeats."""
    count = len(views.photos)
    order = tf.data.Dataset.range(count).shuffle(count, seed).repeat().take(math.ceil(count / batch_size) * batch_size)
    seeds = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    return _batches(tf.data.Dataset.zip(order, seeds), lambda index, draw: views.draw(index, [draw]), views, batch_size)


def ordered_epoch(views: Views, batch_size: int) -> tf.data.Dataset:
    """Every photo once and whole. The last batch may be smaller."""
    return _batches(tf.data.Dataset.range(len(views.photos)), views.whole, views, batch_size, drop_remainder=False)


def whole_photo_batches(views: Views, batch_size: int, batches: int) -> tf.data.Dataset:
    """Up to `batches` batches of photos spread evenly over the set, without augmentation."""
    count = len(views.photos)
    total = batch_size * min(batches, max(1, count // batch_size))
    return _batches(
        tf.data.Dataset.range(total), lambda number: views.whole(number * count // total), views, batch_size
    )


def prefetch_to(device: str, dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Copies elements to `device` ahead of their use. int32 becomes int64, as TensorFlow keeps int32 on the host."""
    wide = dataset.map(lambda element: cast_all(element, tf.int32, tf.int64))
    return wide.apply(tf.data.experimental.prefetch_to_device(device, buffer_size=2))


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The tuner's thread can miss the signal to stop. Ending an iterator then waits out its sleep, up to a minute."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def cast_all(tensors: Any, old: tf.DType, new: tf.DType) -> Any:
    """The same nested structure, with the tensors of one type cast to another."""
    return tf.nest.map_structure(lambda value: tf.cast(value, new) if value.dtype == old else value, tensors)


def _batches(
    numbers: tf.data.Dataset, load: Callable[..., View], views: Views, batch_size: int, drop_remainder: bool = True
) -> tf.data.Dataset:
    shapes = [(*views.size, 3), (2,), (views.max_boxes, 4), *[(views.max_boxes,)] * 3]
    types = [tf.uint8, tf.float32, tf.float32, tf.int32, tf.bool, tf.bool]

    def example(*arguments: tf.Tensor) -> Batch:
        values = tf.numpy_function(lambda *values: load(*map(int, values)), arguments, types)
        image, extent, *targets = [tf.ensure_shape(*pair) for pair in zip(values, shapes, strict=True)]
        return Batch(image, extent, Targets(*targets))

    examples = numbers.map(example, num_parallel_calls=CORES, deterministic=True)
    return without_autotuning(examples.batch(batch_size, drop_remainder).prefetch(2))
