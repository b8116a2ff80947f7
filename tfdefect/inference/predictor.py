"""A trained model, ready to detect objects in photos."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from tfdefect.errors import UserError
from tfdefect.inference.nms import multiclass_nms
from tfdefect.inference.runtimes.base import RunNetwork, Runtime
from tfdefect.inference.tiling import Tiler, Tiles
from tfdefect.metadata import Metadata
from tfdefect.ops.letterbox import letterbox
from tfdefect.records import Detections
from tfdefect.threads import parallel_map

SEQUENTIAL_VIEWS = 8  # views that run one by one, which is the quickest way for a few


@dataclass(frozen=True)
class Predictor:
    runtime: Runtime
    metadata: Metadata

    def detect(self, photos: Iterable[np.ndarray], tiles: Tiles = "auto") -> Iterator[Detections]:
        """Each uint8 [H,W,3] RGB photo's detections, in its own pixels, down to the model's score floor.

        `tiles` is "auto" (for photos that would shrink much more than in training), "off", or the tiles' scale.
        """
        return Tiler.for_model(self.metadata, tiles).detect(self._detect_whole, photos)

    def _detect_whole(self, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        runtime, model = self.runtime, self.metadata
        # Letterboxed in this thread, because the caller may fill the same array with its next photo.
        views = ((*letterbox(pixels, model.size, model.stretch), pixels.shape[1::-1]) for pixels in photos)
        first = islice(views, SEQUENTIAL_VIEWS if runtime.run_in_stream else None)
        while batch := list(islice(first, runtime.batch_size)):
            yield from self._detect_batch(runtime.run, batch)
        if stream := runtime.run_in_stream:
            yield from parallel_map(lambda view: self._detect_batch(stream, [view])[0], views)

    def _detect_batch(
        self, run: RunNetwork, batch: list[tuple[np.ndarray, np.ndarray, tuple[int, ...]]]
    ) -> list[Detections]:
        """`batch` holds each view's input, its `box_scale`, and its width and height before letterboxing."""
        model = self.metadata
        images, scales, sizes = zip(*batch, strict=True)
        boxes, scores = run(np.stack(images))
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            raise UserError("The model gave values that are not finite, so no photo can be called examined.")
        settings = model.score_floor, model.nms_iou, model.max_detections, model.vote
        results: list[Detections] = []
        for index, (scale, size) in enumerate(zip(scales, sizes, strict=True)):
            found = multiclass_nms(boxes[index], scores[index], np.float32(size) * scale[:2], *settings)
            results.append(replace(found, boxes=found.boxes / scale))
        return results
