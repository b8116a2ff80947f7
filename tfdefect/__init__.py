"""Detectors that find small defects in photos of power lines. Names load on first use, so importing this is free."""

from importlib import import_module
from typing import Any

from tfdefect.startup import start_tensorflow

_HOMES = {
    "UserError": "errors",
    "check_data": "api.check",
    "evaluate": "api.evaluate",
    "evaluation_plots": "reports.evaluation_plots",
    "export": "api.export",
    "load": "api.predict",
    "load_dataset": "datasets",
    "merge_shards": "flight.running",
    "preset": "presets",
    "read_photo": "media.photos",
    "read_study": "studies.definition",
    "study": "api.study",
    "train": "api.train",
    "write_demo_scenes": "datasets.demo",
    "load_network": "inference.networks",
    "build_backbone": "models.backbones",
    "build_cstd": "models.cstd",
    "build_ssd": "models.ssd",
}
__all__ = ["start_tensorflow", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfdefect' has no attribute {name!r}")
    if _HOMES[name].startswith(("models.", "inference.networks")):
        start_tensorflow()
    return getattr(import_module(f"tfdefect.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
