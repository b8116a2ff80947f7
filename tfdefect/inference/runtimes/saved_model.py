"""Running in TensorFlow itself, on the CPU or a GPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfdefect.cpu import batch_of_one_is_slow
from tfdefect.inference.runtimes.base import Runtime

CPU_BATCH_SIZE, GPU_BATCH_SIZE = 4, 16

TensorFunction = Callable[[np.ndarray], Sequence[object]]


def saved_model_runtime(model: Any) -> Runtime:
    # The lambda keeps the variables alive. SavedModels of 0.2.0 and before have no `dense_one`.
    return tensorflow_runtime(lambda images: model.dense(images), getattr(model, "dense_one", None))


def tensorflow_runtime(dense: TensorFunction, dense_one: TensorFunction | None = None) -> Runtime:
    """Around functions from images to boxes and scores, as `DenseModel` has them."""
    import tensorflow as tf

    on_gpu = bool(tf.config.list_logical_devices("GPU"))
    avoids_one = not on_gpu and batch_of_one_is_slow()

    def run(images: np.ndarray) -> list[np.ndarray]:
        if len(images) > 1 or not avoids_one:
            outputs = dense(images)
        else:
            outputs = dense_one(images) if dense_one else dense(np.concatenate([images, images]))
        return [np.asarray(values)[: len(images)] for values in outputs]

    return Runtime("TensorFlow", run, batch_size=GPU_BATCH_SIZE if on_gpu else CPU_BATCH_SIZE)
