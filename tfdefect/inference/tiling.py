"""Tiled inference: a large photo is run whole and tile by tile through any detector, and the results are merged."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np

from tfdefect.errors import UserError
from tfdefect.inference import tile_geometry as geometry
from tfdefect.inference.nms import multiclass_nms, score_cutoff, top_k
from tfdefect.metadata import Metadata
from tfdefect.records import Detections

# "auto", "off", or the scale of the tiles in input pixels per photo pixel
Tiles = Literal["auto", "off"] | float
# Gives each uint8 [H,W,3] image's detections in order, and may read ahead to fill a batch.
DetectViews = Callable[[Iterable[np.ndarray]], Iterable[Detections]]


@dataclass(frozen=True)
class Tiler:
    tile: tuple[int, int] | None  # height and width in photo pixels; None never tiles
    max_downscale: float = geometry.MAX_DOWNSCALE
    merge_iou: float = geometry.MERGE_IOU
    max_detections: int = 300

    @classmethod
    def for_model(cls, model: Metadata, tiles: Tiles = "auto") -> Tiler:
        check_tiles(tiles)
        tile = geometry.tile_size(model.size, model.scale if isinstance(tiles, str) else tiles)
        return cls(
            None if tiles == "off" else tile,
            geometry.MAX_DOWNSCALE if tiles == "auto" else 1.0,
            min(geometry.MERGE_IOU, model.nms_iou),
            model.max_detections,
        )

    @property
    def merge_top_k(self) -> int:
        """How many of the best detections of all views are merged."""
        return max(geometry.MERGE_TOP_K, self.max_detections)

    def windows(self, height: int, width: int) -> np.ndarray:
        """The xyxy windows [V,4] of a photo's views: the whole photo first, then its tiles if it needs any."""
        whole = np.array([[0, 0, width, height]])
        if self.tile is None or not geometry.exceeds_tile(height, width, self.tile, self.max_downscale):
            return whole
        return np.concatenate([whole, geometry.tile_windows(np, height, width, self.tile)])

    def detect(self, detect_fn: DetectViews, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        """Each photo's detections. All views go to `detect_fn` as one stream, so batches stay full across photos."""
        pending: deque[np.ndarray] = deque()

        def views() -> Iterator[np.ndarray]:
            for pixels in photos:
                pending.append(windows := self.windows(*pixels.shape[:2]))
                yield from (pixels[top:bottom, left:right] for left, top, right, bottom in windows)

        results = iter(detect_fn(views()))
        for whole in results:
            windows = pending.popleft()
            yield whole if len(windows) == 1 else self._merge([whole, *islice(results, len(windows) - 1)], windows)

    def _merge(self, views: Sequence[Detections], windows: np.ndarray) -> Detections:
        source_windows = np.repeat(windows, [len(view) for view in views], axis=0).astype(np.float32)
        if not len(source_windows):
            return views[0]
        pooled = Detections(
            np.concatenate([view.boxes for view in views]) + np.tile(source_windows[:, :2], 2),
            np.concatenate([view.scores for view in views]),
            np.concatenate([view.labels for view in views]),
        )
        best, cutoff = top_k(pooled.scores, self.merge_top_k)
        scores, labels = pooled.scores[best], pooled.labels[best]
        boxes = geometry.extend_cut_boxes(np, pooled.boxes[best], scores, labels, source_windows[best])
        by_class = scores[:, None] * (labels[:, None] == np.arange(labels.max() + 1))
        merged = multiclass_nms(
            boxes, by_class, windows[0, 2:].astype(np.float32), 0.0, self.merge_iou, self.max_detections
        )
        return replace(merged, cutoff=max(cutoff, *map(score_cutoff, (merged, *views))))


def check_tiles(tiles: object) -> None:
    if tiles not in ("auto", "off") and (
        isinstance(tiles, bool) or not isinstance(tiles, int | float) or not 0.01 <= tiles <= 1
    ):
        raise UserError(f"tiles is 'auto', 'off' or a scale from 0.01 to 1, not {tiles!r}.")
