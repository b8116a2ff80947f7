"""The SavedModel that an export is made from and compared with."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

from tfdefect.inference.runtimes import load_saved_model, saved_model_of, saved_model_runtime


class Source:
    def __init__(self, path: Path) -> None:
        """`path` is a run folder or a SavedModel."""
        self.path = saved_model_of(path)
        self.model, self.metadata = load_saved_model(self.path)
        self.runtime = saved_model_runtime(self.model)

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
