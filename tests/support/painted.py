"""A stand-in for a network, whose answers are known: it finds rectangles painted on black.

An object's red value is its number (1 to SLOTS), its green value its score out of 250, and its blue value its label.
Like a real network, it misses what is under 4 pixels a side in its input.
"""

import numpy as np

from tfdefect.api.predict import TrainedModel
from tfdefect.inference.runtimes.base import Runtime
from tfdefect.metadata import Metadata

SLOTS = 12
MODEL = Metadata(
    preset="painted",
    classes=("insulator", "broken"),
    category_ids=(3, 7),
    defect_classes=("broken",),
    thresholds=(0.5, 0.3),
    size=(64, 96),
    stretch=False,
    scale=1.0,
    score_floor=0.001,
    nms_iou=0.6,
    max_detections=20,
)


def paint(size, *objects):
    """A photo of (width, height). Each object is (label, xmin, ymin, xmax, ymax, score)."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for number, (label, left, top, right, bottom, score) in enumerate(objects, 1):
        pixels[top:bottom, left:right] = number, round(score * 250), label
    return pixels


def dense(images, xp=np):
    """Boxes [N,SLOTS,4] and scores [N,SLOTS,2]. `xp` may be TensorFlow's NumPy."""
    red, green, blue = (xp.asarray(images[:, None, :, :, channel], dtype=xp.float32) for channel in range(3))
    own = xp.equal(red, xp.arange(1, SLOTS + 1, dtype=xp.float32)[:, None, None])
    score = xp.max(xp.where(own, green, 0), axis=(2, 3))
    own = own & xp.equal(green, score[:, :, None, None])  # not the blend along a shrunken object's edge
    label = xp.max(xp.where(own, blue, 0), axis=(2, 3))
    spans = []
    for axis, length in ((2, MODEL.size[1]), (3, MODEL.size[0])):
        covered, places = xp.any(own, axis=axis), xp.arange(length, dtype=xp.float32)
        spans.append(
            (xp.min(xp.where(covered, places, length), axis=2), xp.max(xp.where(covered, places + 1, 0), axis=2))
        )
    (left, right), (top, bottom) = spans
    score = xp.where((right - left >= 4) & (bottom - top >= 4), score / 250, 0)
    return xp.stack([left, top, right, bottom], axis=-1), xp.stack([score * (1 - label), score * label], axis=-1)


def predictor(run=dense, batch_size=3, **changes):
    return TrainedModel(Runtime("painted", run, batch_size), MODEL.model_copy(update=changes))
