"""A detector of red and green squares with weights set by hand: it converts in a second, and its answers are known."""

import json

import numpy as np
import pytest
import tensorflow as tf
import yaml
from PIL import Image

from tfdefect.config import preset
from tfdefect.inference.runtimes import CONVERTED
from tfdefect.metadata import SAVED_MODEL_METADATA, Metadata
from tfdefect.training.run_record import RunRecord

CELL, ROWS, COLUMNS = 16, 4, 6
METADATA = Metadata(
    preset="demo",
    classes=("red", 'grün "<&>"'),
    category_ids=(1, 7),
    defect_classes=("red",),
    thresholds=(0.4, 0.6),
    size=(ROWS * CELL, COLUMNS * CELL),
    stretch=False,
    scale=1.0,
    score_floor=0.1,
    nms_iou=0.5,
    max_detections=10,
)
# The formats that need an extra, each skipped where it is not installed.
FORMATS = [
    pytest.param(name, marks=pytest.mark.skipif(not format.installed, reason=f'needs pip install ".[{name}]"'))
    for name, format in CONVERTED.items()
]


def square_photo(cells):
    """A dark photo with a red square at the first (row, column) and a green one at the second; and their boxes."""
    pixels = np.full((*METADATA.size, 3), 10, np.uint8)
    boxes = [[CELL * column, CELL * row, CELL * (column + 1), CELL * (row + 1)] for row, column in cells]
    for label, (left, top, right, bottom) in enumerate(boxes):
        pixels[top:bottom, left:right, label] = 250 - 40 * label
    return pixels, boxes


def write_squares_data(folder):
    for split, row in (("train", 0), ("val", 2)):
        (folder / split).mkdir()
        images, annotations = [], []
        for column in range(4):
            pixels, boxes = square_photo([(row, column), (row + 1, column + 2)])
            Image.fromarray(pixels).save(folder / split / f"{split}{column}.png")
            images.append({"id": column, "file_name": f"{split}{column}.png", "height": 64, "width": 96})
            for category, box in zip(METADATA.category_ids, boxes, strict=True):
                entry = {"image_id": column, "category_id": category, "bbox": [*box[:2], CELL, CELL]}
                annotations.append({"id": len(annotations) + 1, **entry})
        names = zip(METADATA.category_ids, METADATA.classes, strict=True)
        labels = {"images": images, "annotations": annotations, "categories": [{"id": i, "name": n} for i, n in names]}
        (folder / split / "labels.json").write_text(json.dumps(labels))
    return folder


def idle_stem(images):
    """Pixels from 0 to 1, through as many convolutions as INT8 leaves alone. Each reverses the channels."""
    features = tf.cast(images, tf.float32) / 255
    for _ in range(2):
        features = tf.nn.relu(tf.nn.conv2d(features, np.eye(3, dtype=np.float32)[None, None, ::-1], 1, "SAME"))
    return features


class Squares(tf.Module):
    """A cell's score is sigmoid(gain × (its mean red or green, from 0 to 1) − 4), and its box is the cell."""

    def __init__(self, gain):
        self.averaging = tf.Variable(np.tile(np.eye(3, 8, dtype=np.float32), (CELL, CELL, 1, 1)) / CELL**2)
        self.predicting = tf.Variable(gain * np.eye(8, 6, dtype=np.float32)[None, None] * np.float32([1, 1] + [0] * 4))

    @tf.function(input_signature=[tf.TensorSpec((None, *METADATA.size, 3), tf.uint8)], autograph=False)
    def dense(self, images):
        means = tf.nn.relu(tf.nn.conv2d(idle_stem(images), self.averaging, CELL, "VALID"))
        outputs = tf.reshape(tf.nn.conv2d(means, self.predicting, 1, "VALID"), (-1, ROWS * COLUMNS, 6))
        corners = CELL * np.float32([(column, row) for row in range(ROWS) for column in range(COLUMNS)])
        return np.hstack([corners, corners + CELL]) + outputs[..., 2:], tf.sigmoid(outputs[..., :2] - 4)


def write_squares_run(folder, data, gain=8):
    tf.saved_model.save(Squares(gain), folder / "saved_model")
    (folder / "saved_model" / SAVED_MODEL_METADATA).parent.mkdir(exist_ok=True)
    (folder / "saved_model" / SAVED_MODEL_METADATA).write_text(METADATA.model_dump_json(), encoding="utf-8")
    (folder / "config.yaml").write_text(yaml.safe_dump(preset("demo").model_dump(mode="json")))
    record = RunRecord(classes=METADATA.classes, data=(str(data),))
    (folder / "run.json").write_text(record.model_dump_json(), encoding="utf-8")
    return folder


def assert_finds_the_squares(predictor, tolerance=1e-3):
    pixels, boxes = square_photo([(1, 4), (3, 0)])
    (found,) = predictor.detect([pixels])
    assert found.labels.tolist() == [0, 1]
    np.testing.assert_allclose(found.boxes, boxes, atol=0.01)
    np.testing.assert_allclose(found.scores, [0.9790, 0.9301], atol=tolerance)  # sigmoid(8 × 250/255 − 4), and 210
