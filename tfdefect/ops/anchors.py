"""Anchor boxes, as NumPy constants. They are ordered by level, row, column, then shape, as the heads are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

ROWS, COLUMNS = 1, 2  # axes of a [B,H,W,C] batch
CSTD_STRIDES = (8, 16, 32)
CSTD_PAPER_SHAPES = ((10, 13), (16, 32), (17, 42), (38, 62), (61, 33), (57, 101), (116, 101), (122, 137), (178, 185))
SSD_GRID_SIZES = (38, 19, 10, 5, 3, 1)
SSD_ASPECT_RATIOS = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,))


@dataclass(frozen=True, eq=False)
class Level:
    """One prediction map: a grid of cells, each with the same [S,2] anchor widths and heights."""

    rows: int
    columns: int
    stride: float
    shapes: np.ndarray

    def __len__(self) -> int:
        return self.rows * self.columns * len(self.shapes)


def anchor_boxes(levels: Sequence[Level]) -> np.ndarray:
    """The anchors of all `levels`, as float32 [A,4] xyxy in input pixels."""
    boxes = []
    for level in levels:
        cells = np.stack(np.meshgrid(np.arange(level.columns), np.arange(level.rows)), axis=-1)
        centres = (cells.reshape(-1, 1, 2) + 0.5) * level.stride
        boxes.append(np.concatenate([centres - level.shapes / 2, centres + level.shapes / 2], axis=-1).reshape(-1, 4))
    return np.concatenate(boxes).astype(np.float32)


def flipped_anchors(levels: Sequence[Level], axes: Sequence[int]) -> np.ndarray:
    """[A] indices of the anchor that each becomes when the image is flipped along `axes`: `ROWS`, `COLUMNS` or both."""
    indices, start = [], 0
    for level in levels:
        grid = np.arange(start, start + len(level), dtype=np.int32).reshape(1, level.rows, level.columns, -1)
        indices.append(np.flip(grid, tuple(axes)).ravel())
        start += len(level)
    return np.concatenate(indices)


def cstd_levels(size: tuple[int, int], shapes: Sequence[tuple[float, float]]) -> list[Level]:
    """CSTD's anchor grids.

    Args:
        size: The input's (height, width) in pixels.
        shapes: Anchor (width, height) pairs in pixels, smallest first. Each level takes a third.

    Returns:
        The levels at strides 8, 16 and 32.
    """
    by_level = np.array(shapes, np.float32).reshape(len(CSTD_STRIDES), -1, 2)
    return [
        Level(size[0] // stride, size[1] // stride, stride, level_shapes)
        for stride, level_shapes in zip(CSTD_STRIDES, by_level, strict=True)
    ]


def ssd_levels(sizes: Sequence[float]) -> list[Level]:
    """SSD300's anchor grids.

    Args:
        sizes: Seven sides in pixels. Level k has `sizes[k]` at each aspect ratio, and its geometric mean with the next.

    Returns:
        The six levels, finest first.
    """
    levels = []
    for cells, ratios, side, next_side in zip(SSD_GRID_SIZES, SSD_ASPECT_RATIOS, sizes, sizes[1:], strict=False):
        shapes = [(side, side), ((side * next_side) ** 0.5,) * 2]
        for root in np.sqrt(ratios):
            shapes += [(side * root, side / root), (side / root, side * root)]
        levels.append(Level(cells, cells, 300 / cells, np.array(shapes, np.float32)))
    return levels


def kmeans_anchor_shapes(box_sizes: np.ndarray) -> tuple[tuple[float, float], ...]:
    """Anchor shapes by k-means on log sizes, so that large boxes do not take most of the clusters.

    Args:
        box_sizes: [N,2] widths and heights in input pixels.

    Returns:
        Nine (width, height) pairs, smallest first; the paper's if there are too few distinct boxes to cluster.
    """
    from sklearn.cluster import KMeans  # slow to import

    points = np.log(np.maximum(box_sizes.astype(np.float64), 1))
    if len(np.unique(points.round(3), axis=0)) < len(CSTD_PAPER_SHAPES):
        return CSTD_PAPER_SHAPES
    centres = np.exp(KMeans(len(CSTD_PAPER_SHAPES), n_init=4, random_state=0).fit(points).cluster_centers_)
    return tuple((width, height) for width, height in centres[np.argsort(centres.prod(axis=1))].round(1).tolist())
