"""Framework-free records. Boxes are float32 xyxy in continuous pixels of the upright photo; labels run 0..K-1."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False, slots=True)
class Annotations:
    """The labelled objects of one photo."""

    boxes: np.ndarray  # [N,4] float32
    labels: np.ndarray  # [N] int32
    ignore: np.ndarray  # [N] bool: crowds and "difficult" objects, neither target nor background
    areas: np.ndarray | None = None  # [N] float32 px², the mask areas by which COCO sorts sizes; None: box areas
    crowd: np.ndarray | None = None  # [N] bool, the ignored objects that are COCO crowds; None: none is

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def has_crowd(self) -> bool:
        """Whether a region is unlabelled, so that the photo cannot be scored in full."""
        return self.crowd is not None and bool(self.crowd.any())


@dataclass(frozen=True, eq=False, slots=True)
class Detections:
    """What a model found in one photo, best score first."""

    boxes: np.ndarray  # [N,4] float32
    scores: np.ndarray  # [N] float32
    labels: np.ndarray  # [N] int32

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, selection: np.ndarray | slice) -> Detections:
        return Detections(self.boxes[selection], self.scores[selection], self.labels[selection])


@dataclass(frozen=True, eq=False, slots=True)
class Examined(Detections):
    """A photo's detections, and how far they can be trusted."""

    cutoff: float = -math.inf  # a limit on their number may have dropped detections that score this much, but no more
    mode: str = "whole"  # how it was seen: `whole`, `tiled` or `closer`
    views: int = 1  # passes through the network
    distance: float | None = None  # from the training photos, in the network's features


@dataclass(frozen=True, eq=False, slots=True)
class Photo:
    """One labelled photo. Its size is that of the upright pixels."""

    path: Path
    width: int
    height: int
    annotations: Annotations
    id: int | str  # `image_id` in COCO results; unique within its split
    source: str = ""  # which data set it came from, when several are merged
    name: str = ""  # its path inside that data set, the same wherever the data set is kept


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled photos by split: `train`, `val`, `test`, or `all` where the source has no splits."""

    classes: tuple[str, ...]
    category_ids: tuple[int, ...]  # each class's `category_id` in COCO results
    splits: dict[str, tuple[Photo, ...]] = field(repr=False)
    # COCO files of one data set may number the same classes differently.
    split_category_ids: dict[str, tuple[int, ...]] = field(default_factory=dict, repr=False)
    left_out: tuple[tuple[Photo, Photo], ...] = field(default=(), repr=False)  # (copy not trained on, its original)

    def category_ids_of(self, split: str) -> tuple[int, ...]:
        """Each class's `category_id` in the label file of one split, and so in COCO results for that split."""
        return self.split_category_ids.get(split, self.category_ids)


def with_unique_ids(photos: Sequence[Photo]) -> tuple[Photo, ...]:
    """The photos with their own ids if those are all given and distinct, else numbered from 1.

    YOLO tools take the stem of `12.jpg` for its id, so that photo gets 12, and no other does.
    """
    if len({photo.id for photo in photos} - {""}) == len(photos):
        return tuple(photos)
    stems = [int(stem) if (stem := photo.path.stem).isdecimal() else None for photo in photos]
    counts = Counter(stems)
    unused = (number for number in itertools.count(1) if number not in counts)
    ids = (stem if stem is not None and counts[stem] == 1 else next(unused) for stem in stems)
    return tuple(replace(photo, id=number) for photo, number in zip(photos, ids, strict=True))


def relabel(photos: Sequence[Photo], old_names: Sequence[str], new_names: Sequence[str]) -> tuple[Photo, ...]:
    """The photos with labels that index `new_names`, which must hold all the `old_names`."""
    new_labels = np.array([new_names.index(name) for name in old_names], np.int32)
    return tuple(
        replace(photo, annotations=replace(photo.annotations, labels=new_labels[photo.annotations.labels]))
        for photo in photos
    )
