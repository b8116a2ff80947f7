"""A trained model, ready to look at photos."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from tfdefect.errors import UserError
from tfdefect.inference.metadata import Metadata
from tfdefect.inference.runtimes import Runtime, open_model
from tfdefect.inference.selection import select
from tfdefect.inference.tiling import Tiler, Tiles
from tfdefect.ops.letterbox import letterbox
from tfdefect.records import Detections


@dataclass(frozen=True)
class Predictor:
    runtime: Runtime
    metadata: Metadata
    source: Path | None = None  # what it was loaded from

    def detect(self, photos: Iterable[np.ndarray], tiles: Tiles = "auto") -> Iterator[Detections]:
        """Each uint8 [H,W,3] RGB photo's detections, in its own pixels, down to the model's score floor.

        `tiles` is "auto" (for photos that would shrink much more than in training), "off", or the tiles' scale.
        """
        return Tiler.for_model(self.metadata, tiles).detect(self._detect_whole, photos)

    def _detect_whole(self, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        model = self.metadata
        fitted = ((*letterbox(pixels, model.size, model.stretch), pixels.shape[1::-1]) for pixels in photos)
        while batch := list(islice(fitted, self.runtime.batch_size)):
            images, scales, sizes = zip(*batch, strict=True)
            boxes, scores = self.runtime.run(np.stack(images))
            if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
                raise UserError("The model gave values that are not finite, so no photo can be called examined.")
            for index, (scale, size) in enumerate(zip(scales, sizes, strict=True)):
                extent = np.float32(size) * scale[:2]
                found = select(
                    boxes[index], scores[index], extent, model.score_floor, model.nms_iou, model.max_detections
                )
                yield replace(found, boxes=found.boxes / scale)


def load(model: str | Path) -> Predictor:
    """Open a run folder or an export."""
    return Predictor(*open_model(Path(model)), source=Path(model))
