"""What the host and the SavedModel each provide, for one photo."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple, Protocol

from tfdefect.ops.arrays import Array


class Found(NamedTuple):
    """Detections in photo pixels. There is at least one row; those that score 0 are padding."""

    boxes: Array  # [N,4] float32
    scores: Array  # [N] float32
    labels: Array  # [N] int32


class Backend(Protocol):
    xp: ModuleType
    size: Array  # [2] int32: the photo's width and height

    def detect(self, windows: Array) -> tuple[Found, Array]:
        """The detections in the views of int32 [V,4] windows, V > 0, and [N] the index of each one's window."""

    def top_k(self, scores: Array, k: int) -> Array:
        """The indices of up to `k` of the best scores, best first."""

    def nms(self, found: Found, iou_threshold: float) -> Found:
        """Per-class NMS, best first."""

    def cond(self, condition: Array, if_true: Callable[[], Found], if_false: Callable[[], Found]) -> Found: ...


def take(xp: ModuleType, found: Found, indices: Array) -> Found:
    return Found(*(xp.take(values, indices, axis=0) for values in found))


def whole_window(backend: Backend) -> Array:
    """float32 [1,4]."""
    xp = backend.xp
    return xp.asarray(xp.concatenate([backend.size * 0, backend.size]), dtype=xp.float32)[None]


def pool(backend: Backend, first: Found, windows: Array, limit: int) -> tuple[Found, Array, Array]:
    """The best of `first`, which covers the whole photo, and of the views of [V,4] `windows`, best first.

    Also gives float32 [V+1,4] windows, with the whole photo's in front, and [N] each detection's index among them.
    """
    xp, (others, views) = backend.xp, backend.detect(windows)
    found = Found(*map(xp.concatenate, zip(first, others, strict=True)))
    best = backend.top_k(found.scores, limit)
    views = xp.take(xp.concatenate([xp.zeros_like(first.labels), views + 1]), best)
    return take(xp, found, best), xp.concatenate([whole_window(backend), xp.asarray(windows, dtype=xp.float32)]), views
