"""Figures that describe a data set's boxes, and how they suit a model's input and anchors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfdefect.config import Config, SsdModel
from tfdefect.datasets.problems import Problems
from tfdefect.ops.anchors import ssd_levels
from tfdefect.ops.letterbox import box_scale, fitted_size
from tfdefect.records import Dataset, Photo

SMALLEST_LEARNABLE = 6  # input pixels across
COVERED = 0.5  # IoU with an anchor


@dataclass(frozen=True, eq=False)
class Fit:
    """How a model would see the N boxes that it trains on."""

    config: Config
    labels: np.ndarray  # [N]
    photo_sizes: np.ndarray  # [N,2] width and height in the photo
    input_sizes: np.ndarray  # [N,2] the same in the input
    anchors: np.ndarray  # [S,2] shapes in input pixels

    @property
    def too_small(self) -> np.ndarray:
        return self.input_sizes.min(axis=1) < SMALLEST_LEARNABLE

    @property
    def covered(self) -> np.ndarray:
        """[N] whether some anchor, centred on the box, overlaps it enough."""
        shared = np.minimum(self.input_sizes[:, None], self.anchors).prod(axis=2)
        union = self.input_sizes.prod(axis=1)[:, None] + self.anchors.prod(axis=1) - shared
        return (shared / union).max(axis=1) >= COVERED

    @property
    def view(self) -> str:
        """For example `cstd-lite at 640×384`."""
        height, width = self.config.model.size or (0, 0)
        return f"{self.config.preset} {'on tiles of' if self.config.tiles.train else 'at'} {width}×{height}"


def target_labels(photos: Sequence[Photo]) -> np.ndarray:
    """[N] the class of every box that is not ignored."""
    return np.concatenate([np.zeros(0, np.int32), *(p.annotations.labels[~p.annotations.ignore] for p in photos)])


def target_sizes(photos: Sequence[Photo], scales: np.ndarray | None = None) -> np.ndarray:
    """[N,2] the width and height of the same boxes, each times its photo's row of [P,2] `scales`."""
    corners = [photo.annotations.boxes[~photo.annotations.ignore] for photo in photos]
    boxes = np.concatenate(corners)
    sizes = boxes[:, 2:] - boxes[:, :2]
    return sizes if scales is None else sizes * np.repeat(scales, [len(own) for own in corners], axis=0)


def whole_scales(config: Config, photos: Sequence[Photo]) -> np.ndarray:
    """[P,2] input pixels per photo pixel, in x and y, when each photo is seen whole."""
    assert config.model.size is not None
    shapes, stretch = [(photo.height, photo.width) for photo in photos], isinstance(config.model, SsdModel)
    return np.array([box_scale(shape, fitted_size(shape, config.model.size, stretch))[:2] for shape in shapes])


def class_counts(photos: Sequence[Photo], class_count: int) -> np.ndarray:
    """[K] boxes a class, ignored ones apart."""
    return np.bincount(target_labels(photos), minlength=class_count)


def measure_fit(photos: Sequence[Photo], config: Config) -> Fit:
    """`config` has been fitted to the data, so its input size, tiling and anchors are decided."""
    model = config.model
    assert model.size is not None
    sizes, seen = target_sizes(photos), target_sizes(photos, whole_scales(config, photos))
    if config.tiles.train:  # a box that fits in a tile is seen at the tiles' scale
        tiled = sizes * config.tiles.scale
        seen = np.where((tiled <= model.size[::-1]).all(axis=1, keepdims=True), np.maximum(tiled, seen), seen)
    if isinstance(model, SsdModel):
        anchors = np.concatenate([level.shapes for level in ssd_levels(model.anchor_sizes)])
    else:
        anchors = np.array(model.anchors)
    return Fit(config, target_labels(photos), sizes, seen, anchors)


def check_fit(fit: Fit, classes: Sequence[str]) -> Problems:
    """A warning for each class with boxes too small for the input, where tiles would show them larger."""
    problems = Problems()
    shrunk = fit.too_small & (fit.photo_sizes.min(axis=1) >= SMALLEST_LEARNABLE)
    advice = "raise tiles.scale" if fit.config.tiles.train else "train on tiles with `--set tiles.train=true`"
    for label in np.unique(fit.labels[shrunk]):
        own = fit.labels == label
        problems.warn(
            f"Classes with boxes that shrink below {SMALLEST_LEARNABLE} px in {fit.view}; {advice}",
            f"{classes[label]}: {shrunk[own].sum():,} of {own.sum():,} boxes",
        )
    return problems


def split_table(dataset: Dataset) -> list[list[str]]:
    """Photos and boxes by split, as rows of text under a row of headings."""
    rows = [["split", "photos", "background", "boxes", "ignored"]]
    for split, photos in dataset.splits.items():
        boxes = len(target_labels(photos))
        ignored = sum(len(photo.annotations) for photo in photos) - boxes
        counts = len(photos), sum(not len(photo.annotations) for photo in photos), boxes, ignored
        rows.append([split, *(f"{count:,}" for count in counts)])
    return rows


def class_table(dataset: Dataset, fit: Fit | None) -> list[list[str]]:
    """Each class's boxes by split, and their size and fit, as rows of text under a row of headings."""
    columns = {"class": list(dataset.classes)}
    for split, photos in dataset.splits.items():
        columns[split] = [f"{count:,}" for count in class_counts(photos, len(dataset.classes))]
    if fit:
        members = [fit.labels == label for label in range(len(dataset.classes))]
        for heading, sizes in (("median px", fit.photo_sizes), ("in the input", fit.input_sizes)):
            columns[heading] = [
                "{:.0f}×{:.0f}".format(*np.median(sizes[own], axis=0)) if own.any() else "–" for own in members
            ]
        for heading, marks in ((f"under {SMALLEST_LEARNABLE} px", fit.too_small), ("anchor coverage", fit.covered)):
            columns[heading] = [f"{marks[own].mean():.1%}" if own.any() else "–" for own in members]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]
