"""Small hand-made and seeded cases for the scoring tests."""

from pathlib import Path

import numpy as np

from tfdefect.records import Annotations, Detections, Photo


def photo(*objects, id=1, size=(1000, 1000), ignore=(), crowd=(), source="", path="absent.jpg"):
    """Each object is (label, xmin, ymin, xmax, ymax); `ignore` and `crowd` list objects by position."""
    table = np.array(objects, np.float32).reshape(-1, 5)
    crowded = np.isin(np.arange(len(table)), crowd)
    ignored = np.isin(np.arange(len(table)), ignore) | crowded
    annotations = Annotations(table[:, 1:], table[:, 0].astype(np.int32), ignored, crowd=crowded)
    return Photo(Path(path), *size, annotations, id, source)


def found(*detections):
    """Each detection is (label, xmin, ymin, xmax, ymax, score)."""
    table = np.array(detections, np.float32).reshape(-1, 6)
    table = table[np.argsort(-table[:, 5], kind="stable")]
    return Detections(table[:, 1:5], table[:, 5], table[:, 0].astype(np.int32))


def random_case(seed, num_photos=12, num_classes=3):
    """Objects of all sizes, some of them crowds, with jittered, doubled and stray detections whose scores often tie."""
    random = np.random.default_rng(seed)

    def objects(count):
        corner, size = random.integers(0, 600, (count, 2)), np.exp(random.uniform(2, 5.7, (count, 1))).round()
        return np.column_stack([random.integers(num_classes, size=count), corner, corner + size])

    photos, detections = [], []
    for id in random.permutation(num_photos).tolist():
        labelled = objects(random.integers(7))
        guesses = np.concatenate([labelled, labelled, objects(4)])
        guesses[:, 1:] += (random.uniform(-0.2, 0.2, (len(guesses), 4)) * (guesses[:, 3:4] - guesses[:, 1:2])).round()
        guesses = guesses[random.random(len(guesses)) < 0.7]
        photos.append(photo(*labelled, id=id, crowd=np.flatnonzero(random.random(len(labelled)) < 0.1)))
        detections.append(found(*np.column_stack([guesses, random.integers(1, 16, len(guesses)) / 16])))
    return photos, detections
