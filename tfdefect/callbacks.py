"""Keras callbacks for `Detector.fit`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfdefect.api.keras_workflow import labelled_photos
from tfdefect.datasets.loading import DataPaths
from tfdefect.errors import UserError
from tfdefect.pipeline.keras_format import checked_batch
from tfdefect.records import Annotations, Dataset, Photo
from tfdefect.training.validation import Validator

__all__ = ["MeanAveragePrecision"]


class MeanAveragePrecision(keras.callbacks.Callback):
    """After each epoch, adds `val_map50` and `val_ap` (AP50-95) to the logs, and tunes the detector's thresholds.

    List it before the callbacks that read those figures or save the model.

    Args:
        data: Labelled photos as for `tf_dataset`, which are scored as `evaluate.py` does it, at full size and with
            tiles where needed; or a finite `tf.data.Dataset` as for `fit`, whose images are scored as they are.
        split: Of the labelled photos.

    Example:
        >>> stopping = keras.callbacks.EarlyStopping("val_map50", mode="max", restore_best_weights=True)
        >>> detector.fit(train, epochs=50, callbacks=[tfdefect.callbacks.MeanAveragePrecision("photos/"), stopping])
    """

    def __init__(self, data: DataPaths | Dataset | tf.data.Dataset, split: str = "val") -> None:
        super().__init__()
        self.data, self.split = data, split

    def on_train_begin(self, logs: Any = None) -> None:
        batched = isinstance(self.data, tf.data.Dataset)
        if batched and self.data.cardinality() == tf.data.INFINITE_CARDINALITY:  # type: ignore[union-attr]
            raise UserError("The dataset to score has no end. Leave out its `repeat()`.")
        self._photos = None if batched else labelled_photos(self.data, self.model, self.split)
        batch_size = self.model.config.train.batch_size
        self._validator = Validator(self.model, batch_size, self.model.jit_compile, tune_thresholds=True)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._photos is None:
            photos: list[Photo] = []
            detections = list(self._validator.predictor.detect(self._unbatch(self.data, photos), tiles="off"))
            scores = self._validator.score(photos, detections)
        else:
            scores = self._validator.score(self._photos, self._validator.detect(self._photos))
        logs.update({name: value for name, value in scores.items() if value is not None})

    def _unbatch(self, dataset: tf.data.Dataset, photos: list[Photo]) -> Iterator[np.ndarray]:
        """Each image without its padding. Its labels are added to `photos` in the same pass, as orders can vary."""
        for element in dataset:
            images, extents, targets = checked_batch(self._validator.predictor.metadata, *element)
            for image, extent, boxes, labels, valid, ignore in zip(
                *map(np.asarray, (images, extents, *targets)), strict=True
            ):
                (width, height), used = extent.round().astype(int), valid | ignore
                photos.append(
                    Photo(Path(), width, height, Annotations(boxes[used], labels[used], ignore[used]), len(photos))
                )
                yield image[:height, :width]
