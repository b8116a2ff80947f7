"""The simulated flight, examined by a model that knows the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import tfdefect
from tests.support.painted import predictor
from tfdefect.api.predict import TrainedModel
from tfdefect.datasets.demo.scene import CLASS_NAMES
from tfdefect.inference.pyramid import best_pixels
from tfdefect.media.video import read_frames
from tfdefect.records import Examined

DEFECTS = ("missing-disc", "nest")


@dataclass(frozen=True)
class Oracle(TrainedModel):
    answer: Callable | None = None

    def detect(self, pictures, tiles="auto"):
        return (self.answer(best_pixels(picture)[0]) for picture in pictures)


def oracle(flight, is_blind=lambda name, frame: False):
    """It finds every object, but for the defects of the pictures in which it `is_blind`."""
    pixels = {(name, None): tfdefect.read_photo(flight.path / name) for name, frame in flight.objects if frame is None}
    for name in {name for name, frame in flight.objects if frame is not None}:
        pixels |= {(name, frame.number): frame.pixels for frame in read_frames(flight.path / name, 1, 0)}
    keys = {array.tobytes(): key for key, array in pixels.items()}

    def answer(array):
        _, boxes, names = flight.objects[key := keys[array.tobytes()]]
        kept = (boxes[:, 2:] - boxes[:, :2] > 3).all(axis=1) & ~(np.isin(names, DEFECTS) & is_blind(*key))
        labels = np.array([CLASS_NAMES.index(name) for name in names])
        return Examined(boxes[kept], np.linspace(0.9, 0.6, len(boxes))[kept], labels[kept])

    names = {"classes": CLASS_NAMES, "category_ids": (1, 2, 3, 4), "defect_classes": DEFECTS}
    model = predictor(**names, thresholds=(0.5,) * 4, size=(192, 256))
    return Oracle(model.runtime, model.metadata, answer=answer)


def objects_by_row(flight, inspection):
    """For each listed defect, the set of true objects that its sightings show."""
    return [
        {flight.identify(one.result.photo, one.result.frame, one.found.name, one.found.box) for one in row.sightings}
        for row in inspection.defects
    ]


def assert_each_listed_once(flight, inspection):
    listed = [objects - {None} for objects in objects_by_row(flight, inspection) if objects != {None}]
    assert len(listed) >= 4
    assert [objects for objects in listed if len(objects) > 1] == []
    assert len(listed) == len(set.union(*listed))
