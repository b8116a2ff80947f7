"""Network inputs on which to measure activation ranges for INT8."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfdefect.inference.predictor import Predictor
from tfdefect.media.photos import read_photo
from tfdefect.records import Photo

CALIBRATION_VIEWS = 100
VIEWS_PER_PHOTO = 2  # so that the views come from many photos


def calibration_images(source: Predictor, photos: Sequence[Photo]) -> list[np.ndarray]:
    """uint8 [H,W,3] inputs: a seeded sample of the views that prediction takes, tiles and closer views included."""
    random, images = np.random.default_rng(0), []
    views: list[np.ndarray] = []

    def run(batch: np.ndarray) -> Sequence[np.ndarray]:
        views.extend(batch)
        return source.runtime.run(batch)

    recorder = Predictor(replace(source.runtime, run=run, run_in_stream=None), source.metadata)
    per_photo = max(VIEWS_PER_PHOTO, CALIBRATION_VIEWS // len(photos))
    for index in random.permutation(len(photos)):
        next(recorder.detect([read_photo(photos[index].path)]))
        images += [views[view].copy() for view in random.permutation(len(views))[:per_photo]]
        views.clear()
        if len(images) >= CALIBRATION_VIEWS:
            break
    return images
