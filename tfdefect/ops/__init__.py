"""Pure functions on boxes (float32 xyxy in pixels) and images. Names load on first use, as some need no TensorFlow."""

from importlib import import_module
from typing import Any

_MODULES = {
    "anchors": ("anchor_boxes", "cstd_levels", "kmeans_anchor_shapes", "ssd_levels"),
    "assigners": ("assign_atss", "assign_by_iou"),
    "boxes": ("complete_iou", "iou"),
    "coder": ("decode_deltas", "encode_deltas"),
    "decode_image": ("decode_upright",),
    "letterbox": (),
    "nms": ("multiclass_nms",),
    "resize": (),
    "voting": (),
}
_FUNCTIONS = {function: module for module, functions in _MODULES.items() for function in functions}
__all__ = [*_MODULES, *_FUNCTIONS]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _FUNCTIONS:
        return getattr(import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
