"""Box counts and sizes of a data set, and how well they match a model's input size and anchors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfdefect.config import Config
from tfdefect.datasets.problems import Problems
from tfdefect.ops.letterbox import box_scale, letterboxed_size
from tfdefect.records import Photo

MIN_BOX_SIZE = 6  # the shorter side of a box, in input pixels
COVERAGE_IOU = 0.5  # the IoU with an anchor at which a box counts as covered


@dataclass(frozen=True, eq=False)
class BoxStats:
    """The sizes of the N training boxes, in their photos and in a model's input."""

    config: Config
    labels: np.ndarray  # [N]
    photo_sizes: np.ndarray  # [N,2] width and height in photo pixels
    input_sizes: np.ndarray  # [N,2] width and height in input pixels
    anchors: np.ndarray  # [A,2] width and height in input pixels

    @property
    def too_small(self) -> np.ndarray:
        return self.input_sizes.min(axis=1) < MIN_BOX_SIZE

    @property
    def covered(self) -> np.ndarray:
        """[N] bool: whether some anchor, centred on the box, reaches the IoU threshold."""
        intersection = np.minimum(self.input_sizes[:, None], self.anchors).prod(axis=2)
        union = self.input_sizes.prod(axis=1)[:, None] + self.anchors.prod(axis=1) - intersection
        return (intersection / union).max(axis=1) >= COVERAGE_IOU

    @property
    def view(self) -> str:
        """For example `cstd-lite at 640×384`."""
        height, width = self.config.model.size or (0, 0)
        return f"{self.config.preset} {'on tiles of' if self.config.tiles.train else 'at'} {width}×{height}"


def target_labels(photos: Sequence[Photo]) -> np.ndarray:
    """[N] the label of every box that is not ignored."""
    return np.concatenate([np.zeros(0, np.int32), *(p.annotations.labels[~p.annotations.ignore] for p in photos)])


def target_sizes(photos: Sequence[Photo], scales: np.ndarray | None = None) -> np.ndarray:
    """[N,2] the width and height of the same boxes, each times its photo's row of [P,2] `scales`."""
    per_photo = [photo.annotations.boxes[~photo.annotations.ignore] for photo in photos]
    boxes = np.concatenate(per_photo)
    sizes = boxes[:, 2:] - boxes[:, :2]
    return sizes if scales is None else sizes * np.repeat(scales, list(map(len, per_photo)), axis=0)


def resize_scales(config: Config, photos: Sequence[Photo]) -> np.ndarray:
    """[P,2] input pixels per photo pixel, in x and y, when each photo is resized to the input without tiling."""
    assert config.model.size is not None
    shapes, stretch = [(photo.height, photo.width) for photo in photos], config.stretch
    return np.array([box_scale(shape, letterboxed_size(shape, config.model.size, stretch))[:2] for shape in shapes])


def training_scales(config: Config, photos: Sequence[Photo]) -> np.ndarray:
    """[P] input pixels per photo pixel at which each photo is trained on: as tiles, or else whole."""
    whole = resize_scales(config, photos).min(axis=1)
    return np.full_like(whole, config.tiles.scale, float) if config.tiles.train else whole


def class_counts(photos: Sequence[Photo], num_classes: int) -> np.ndarray:
    """[K] boxes per class, without the ignored ones."""
    return np.bincount(target_labels(photos), minlength=num_classes)


def compute_box_stats(photos: Sequence[Photo], config: Config) -> BoxStats:
    """`config` must be resolved: its input size, tiling and anchors are set."""
    model = config.model
    assert model.size is not None
    sizes, input_sizes = target_sizes(photos), target_sizes(photos, resize_scales(config, photos))
    if config.tiles.train:  # a box that fits in a tile is seen at the tiles' scale
        tiled = sizes * config.tiles.scale
        fits_tile = (tiled <= model.size[::-1]).all(axis=1, keepdims=True)
        input_sizes = np.where(fits_tile, np.maximum(tiled, input_sizes), input_sizes)
    return BoxStats(config, target_labels(photos), sizes, input_sizes, config.anchor_shapes())


def check_box_sizes(stats: BoxStats, class_names: Sequence[str]) -> Problems:
    """A warning for each class with boxes too small for the input, where tiles would show them larger."""
    problems = Problems()
    shrunk = stats.too_small & (stats.photo_sizes.min(axis=1) >= MIN_BOX_SIZE)
    advice = "raise tiles.scale" if stats.config.tiles.train else "train on tiles with `--set tiles.train=true`"
    for label in np.unique(stats.labels[shrunk]):
        mask = stats.labels == label
        problems.warn(
            f"Classes with boxes that shrink below {MIN_BOX_SIZE} px in {stats.view}; {advice}",
            f"{class_names[label]}: {shrunk[mask].sum():,} of {mask.sum():,} boxes",
        )
    return problems
