"""The `Backend` in NumPy. The SavedModel's is in `exporting.serving`."""

from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np

from tfdefect.inference.nms import multiclass_nms, top_k
from tfdefect.inference.views.backend import Found
from tfdefect.inference.views.viewer import Viewer
from tfdefect.metadata import Metadata
from tfdefect.records import Examined

# [V,4] windows → the detections of each, in its own pixels
DetectWindows = Callable[[np.ndarray], Sequence[Examined]]


def look_again(viewer: Viewer, size: Sequence[int], whole: Examined, detect: DetectWindows) -> Examined:
    """The detections of a photo of `size` (width, height), given those of its whole view."""
    host = _Host(viewer.model, size, detect, whole.cutoff)
    found = viewer.look_again(host, _padded(whole))
    boxes, scores, labels = (values[found.scores > 0] for values in found)
    return Examined(boxes, scores, labels, host.cutoff, viewer.mode if host.views > 1 else "whole", host.views)


class _Host:
    """It counts a photo's views, and keeps the best score that a limit may have dropped."""

    xp: ModuleType = np

    def __init__(self, model: Metadata, size: Sequence[int], detect: DetectWindows, cutoff: float) -> None:
        self._model, self._detect = model, detect
        self.size, self.views, self.cutoff = np.array(size, np.int32), 1, cutoff

    def detect(self, windows: np.ndarray) -> tuple[Found, np.ndarray]:
        examined = self._detect(windows)
        self.views, self.cutoff = self.views + len(windows), max(self.cutoff, *(view.cutoff for view in examined))
        each = list(map(_padded, examined))
        views = np.repeat(np.arange(len(each), dtype=np.int32), [len(found.scores) for found in each])
        boxes, scores, labels = map(np.concatenate, zip(*each, strict=True))
        return Found(boxes + np.tile(windows[views, :2], 2).astype(np.float32), scores, labels), views

    def top_k(self, scores: np.ndarray, k: int) -> np.ndarray:
        best, cutoff = top_k(scores, k)
        if cutoff > 0:  # not padding
            self.cutoff = max(self.cutoff, cutoff)
        return best

    def nms(self, found: Found, iou_threshold: float) -> Found:
        by_class = found.scores[:, None] * (found.labels[:, None] == np.arange(len(self._model.classes)))
        size, limit = self.size.astype(np.float32), self._model.max_detections
        kept = multiclass_nms(found.boxes, by_class, size, 0.0, iou_threshold, limit)
        self.cutoff = max(self.cutoff, kept.cutoff)
        return _padded(kept)

    def cond(self, condition: bool, if_true: Callable[[], Found], if_false: Callable[[], Found]) -> Found:
        return if_true() if condition else if_false()


def _padded(found: Examined) -> Found:
    if len(found):
        return Found(found.boxes, found.scores, found.labels)
    return Found(np.zeros((1, 4), np.float32), np.zeros(1, np.float32), np.full(1, -1, np.int32))
