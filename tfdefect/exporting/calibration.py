"""Network inputs on which to measure activation ranges for INT8."""

from collections.abc import Sequence

import numpy as np

from tfdefect.inference.tiling import Tiler
from tfdefect.media.photos import read_photo
from tfdefect.metadata import Metadata
from tfdefect.ops.letterbox import letterbox
from tfdefect.records import Photo

CALIBRATION_VIEWS = 100


def calibration_images(model: Metadata, photos: Sequence[Photo]) -> list[np.ndarray]:
    """uint8 [H,W,3] inputs: a seeded sample of the views that prediction would take, tiles included."""
    tiler = Tiler.for_model(model)
    views = [(photo, window) for photo in photos for window in tiler.windows(photo.height, photo.width)]
    images = []
    for index in np.random.default_rng(0).permutation(len(views))[:CALIBRATION_VIEWS]:
        photo, (left, top, right, bottom) = views[index]
        images.append(letterbox(read_photo(photo.path)[top:bottom, left:right], model.size, model.stretch)[0])
    return images
