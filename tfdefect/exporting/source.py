"""The TensorFlow model that an export is made from and compared with."""

import shutil
from functools import cached_property
from pathlib import Path

import numpy as np

from tfdefect.inference.loading import is_keras_model, load_detector, load_in_tensorflow, saved_model_of
from tfdefect.inference.runtimes.base import OUTPUT_NAMES, Graph
from tfdefect.inference.runtimes.saved_model import saved_model_runtime


class ExportSource:
    def __init__(self, path: Path) -> None:
        """`path` is a run folder, a SavedModel, a saved detector or `starter`."""
        self.detector = load_detector(path) if is_keras_model(path) else None
        if self.detector is None:
            self.path = saved_model_of(path)
            self.model, self.metadata = load_in_tensorflow(self.path)
        else:
            from tfdefect.inference.dense import DenseModel  # after TensorFlow's quiet start

            self.path, self.model, self.metadata = path, DenseModel(self.detector), self.detector.metadata
        self.runtime = saved_model_runtime(self.model)

    def write_saved_model(self, sample: np.ndarray, out: Path) -> None:
        """Copy the SavedModel or, if there is none, make one and check it on the uint8 [H,W,3] `sample`."""
        from tfdefect.exporting.saved_model import write_saved_model

        if self.detector is None:
            shutil.copytree(self.path, out)
        else:
            write_saved_model(self.detector, self.metadata, sample, out, self.model)

    @cached_property
    def graph(self) -> Graph:
        """With one image a call every shape is fixed, which accelerators ask for and a CPU loses nothing by."""
        import tensorflow as tf

        def dense(images: tf.Tensor) -> dict[str, tf.Tensor]:
            return dict(zip(OUTPUT_NAMES, self.model.dense(images), strict=False))

        images = tf.TensorSpec((1, *self.metadata.size, 3), tf.uint8, "images")
        return Graph(tf.function(dense, input_signature=[images], autograph=False), self.model, self.metadata)
