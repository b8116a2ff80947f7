"""A trained model, ready to detect objects in photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from tfdefect.errors import UserError
from tfdefect.inference.familiarity import Embedding, embed, photo_distance
from tfdefect.inference.nms import multiclass_nms
from tfdefect.inference.pyramid import Picture, crop
from tfdefect.inference.runtimes.base import RunNetwork, Runtime
from tfdefect.inference.views.host import look_again
from tfdefect.inference.views.viewer import Tiles, Viewer
from tfdefect.metadata import Metadata
from tfdefect.ops.letterbox import box_scale, letterbox
from tfdefect.records import Examined
from tfdefect.threads import parallel_map

SEQUENTIAL_VIEWS = 8  # photos, or views of one, that run one by one, which is the quickest way for a few
MAX_HELD_BYTES = 256 << 20  # of the photos in a batch that wait for further views

Letterbox = Callable[[np.ndarray, tuple[int, int], bool], tuple[np.ndarray, np.ndarray]]


class _View(NamedTuple):
    image: np.ndarray  # the network's input
    box_scale: np.ndarray
    size: tuple[int, ...]  # width and height before letterboxing


class _Seen(NamedTuple):
    detections: Examined
    embedding: Embedding | None


@dataclass(frozen=True)
class Predictor:
    runtime: Runtime
    metadata: Metadata
    letterbox: Letterbox = field(default=letterbox, kw_only=True, repr=False)

    def detect(self, photos: Iterable[Picture], tiles: Tiles = "auto") -> Iterator[Examined]:
        """Each uint8 [H,W,3] RGB photo's detections, in its own pixels, down to the model's score floor.

        `tiles` is "auto" for the views that the model's run chose, "off", "closer", or the scale of tiles.
        """
        return (detections for detections, _ in self.detect_and_embed(photos, Viewer(self.metadata, tiles)))

    def detect_and_embed(self, photos: Iterable[Picture], viewer: Viewer) -> Iterator[tuple[Examined, list[Embedding]]]:
        """Also gives the embeddings of each photo's views, where the runtime has features."""
        runtime, photos = self.runtime, iter(photos)

        def held(pixels: Picture, is_read_ahead: bool) -> Picture | _View:
            """The caller may fill the same array with its next photo, so nothing that waits may point into it."""
            if not viewer.looks_again(pixels.shape[1::-1]):
                return self._view(pixels)
            return pixels.copy() if is_read_ahead and isinstance(pixels, np.ndarray) else pixels

        batch: list[Picture | _View] = []
        for pixels in islice(photos, SEQUENTIAL_VIEWS if runtime.run_in_stream else None):
            batch.append(held(pixels, len(batch) + 1 < runtime.batch_size))
            if len(batch) == runtime.batch_size or sum(getattr(each, "nbytes", 0) for each in batch) > MAX_HELD_BYTES:
                yield from self._examine(runtime.run, viewer, batch)
                batch = []
        if batch:
            yield from self._examine(runtime.run, viewer, batch)
        if stream := runtime.run_in_stream:
            rest = (held(pixels, True) for pixels in photos)
            yield from parallel_map(lambda photo: next(self._examine(stream, viewer, [photo])), rest)

    def _view(self, picture: Picture, window: Sequence[int] | None = None) -> _View:
        left, top, right, bottom = window = (0, 0, *picture.shape[1::-1]) if window is None else window
        pixels, size = crop(picture, window, self.metadata.size), (right - left, bottom - top)
        image, scale = self.letterbox(pixels, self.metadata.size, self.metadata.stretch)
        return _View(image, scale * box_scale(size[::-1], (pixels.shape[0], pixels.shape[1])), size)

    def _examine(
        self, run: RunNetwork, viewer: Viewer, photos: list[Picture | _View]
    ) -> Iterator[tuple[Examined, list[Embedding]]]:
        """A photo that needs only its whole view is given as that view."""
        wholes = [photo if isinstance(photo, _View) else self._view(photo) for photo in photos]
        for photo, whole in zip(photos, self._detect_batch(run, wholes), strict=True):
            found, seen = whole.detections, [whole]
            if not isinstance(photo, _View):
                found = look_again(viewer, photo.shape[1::-1], found, partial(self._detect_windows, run, photo, seen))
            embeddings = [view.embedding for view in seen if view.embedding]
            yield replace(found, distance=photo_distance(self.metadata.familiarity, embeddings)), embeddings

    def _detect_windows(
        self, run: RunNetwork, photo: Picture, seen: list[_Seen], windows: np.ndarray
    ) -> list[Examined]:
        """The detections in [V,4] windows. The views are also added to `seen`."""
        stream, size, view = self.runtime.run_in_stream, self.runtime.batch_size, partial(self._view, photo)
        if stream and len(windows) > SEQUENTIAL_VIEWS:
            seen += parallel_map(lambda window: self._detect_batch(stream, [view(window)])[0], windows.tolist())
        else:
            for start in range(0, len(windows), size):
                seen += self._detect_batch(run, list(map(view, windows[start : start + size].tolist())))
        return [each.detections for each in seen[-len(windows) :]]

    def _detect_batch(self, run: RunNetwork, views: list[_View]) -> list[_Seen]:
        model = self.metadata
        boxes, scores, *features = run(np.stack([view.image for view in views]))
        if not all(np.isfinite(values).all() for values in (boxes, scores, *features)):
            raise UserError("The model gave values that are not finite, so no photo can be called examined.")
        settings = model.score_floor, model.nms_iou, model.max_detections, model.vote
        results = []
        for index, (_, scale, size) in enumerate(views):
            extent = np.array(size, np.float32) * scale[:2]
            found = multiclass_nms(boxes[index], scores[index], extent, *settings)
            embedding = embed(model, features[0][index], found, extent) if features else None
            results.append(_Seen(replace(found, boxes=found.boxes / scale), embedding))
        return results
