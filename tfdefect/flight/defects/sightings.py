"""A sighting is one box on a defect; a defect is all the sightings that were shown to be of one thing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tfdefect.flight.results import DetectedObject, PhotoResult, short_id
from tfdefect.ops.arrays import pairwise_iou

SAME_BOX = 0.5  # IoU, at which scoring too takes two boxes for one object
EDGE = 2  # pixels; a box this near the edge probably shows only part of its defect


@dataclass(frozen=True, eq=False, slots=True)
class Sighting:
    id: str
    result: PhotoResult  # of its photo or frame, without the boxes
    found: DetectedObject
    is_finding: bool  # else it is a candidate

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """The best view of a defect is a finding if any is, whole if any is, and then the highest score."""
        (left, top, right, bottom), (width, height) = self.found.box, self.result.size
        margin = min(left, top, width - right, height - bottom)
        return self.is_finding, margin > EDGE, self.found.score


@dataclass(frozen=True, eq=False, slots=True)
class Defect:
    id: str
    sightings: list[Sighting]  # the best view first, then in the order of the flight's files

    @property
    def best(self) -> Sighting:
        return self.sightings[0]

    @property
    def located(self) -> Sighting:
        """The first sighting that has a position, or else the best."""
        return next((one for one in self.sightings if one.result.position.latitude is not None), self.best)


def sightings_of(result: PhotoResult) -> list[Sighting]:
    """Findings, then candidates, each by score."""
    bare, key = result.with_boxes(()), result.key
    return [
        Sighting(short_id(key, found.name, *map(round, found.box)), bare, found, index < len(result.detections))
        for index, found in enumerate(result.all_boxes)
        if found.defect
    ]


def with_field(result: PhotoResult, name: str, values: Iterable[object]) -> PhotoResult:
    """A copy in which each of `sightings_of(result)` has its value in the field `name`."""
    each = iter(values)
    return result.with_boxes(
        [one.model_copy(update={name: next(each)}) if one.defect else one for one in result.all_boxes]
    )


def principal_boxes(sightings: Sequence[Sighting]) -> list[Sighting]:
    """For each of one picture's sightings: itself, or the better one of its class that it only repeats."""
    boxes = np.array([one.found.box for one in sightings]).reshape(-1, 4)
    labels = np.array([one.found.label for one in sightings])
    is_same = (pairwise_iou(np, boxes, boxes) >= SAME_BOX) & (labels[:, None] == labels)
    principals: list[Sighting] = []
    for row, sighting in enumerate(sightings):
        others = np.flatnonzero(is_same[row, :row]).tolist()
        better = (sightings[other] for other in others if principals[other] is sightings[other])
        principals.append(next(better, sighting))
    return principals


def list_defects(results: Iterable[PhotoResult]) -> list[Defect]:
    """Findings, then candidates, each by score. Until a job is finished, every sighting is a defect of its own."""
    groups = defaultdict(list)
    for result in results:
        for sighting in sightings_of(result):
            groups[sighting.found.defect_id or sighting.id].append(sighting)
    defects = []
    for name, sightings in groups.items():
        best = max(sightings, key=lambda sighting: sighting.rank)
        defects.append(Defect(name, [best, *(other for other in sightings if other is not best)]))
    return sorted(defects, key=lambda defect: (not defect.best.is_finding, -defect.best.found.score))
