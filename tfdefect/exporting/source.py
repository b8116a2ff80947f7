"""The TensorFlow model that an export is made from and compared with."""

import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tfdefect.inference.runtimes import load_in_tensorflow, saved_model_of, saved_model_runtime
from tfdefect.inference.starter import is_starter, starter_detector


class Source:
    def __init__(self, path: Path) -> None:
        """`path` is a run folder, a SavedModel or `starter`."""
        self.path = path if is_starter(path) else saved_model_of(path)
        self.model, self.metadata = load_in_tensorflow(self.path)
        self.runtime = saved_model_runtime(self.model)

    def write_saved_model(self, sample: np.ndarray, out: Path) -> None:
        """The starter has no SavedModel to copy, so one is made and checked on the uint8 [H,W,3] `sample`."""
        from tfdefect.exporting.saved_model import write_saved_model

        if is_starter(self.path):
            write_saved_model(starter_detector(), self.metadata, sample, out)
        else:
            shutil.copytree(self.path, out)

    @cached_property
    def function(self) -> Any:
        """The `tf.function` to convert: uint8 `images` [1,H,W,3] → `boxes` [1,A,4] and `scores` [1,A,K].

        With one image a call every shape is fixed, which accelerators ask for and a CPU loses nothing by.
        """
        import tensorflow as tf

        def dense(images: tf.Tensor) -> dict[str, tf.Tensor]:
            boxes, scores = self.model.dense(images)
            return {"boxes": boxes, "scores": scores}

        images = tf.TensorSpec((1, *self.metadata.size, 3), tf.uint8, "images")
        return tf.function(dense, input_signature=[images], autograph=False)
