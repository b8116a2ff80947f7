"""Detectors that find small defects in photos of power lines. Names load on first use, so importing this is free."""

from importlib import import_module
from typing import Any

from tfdefect.startup import start_tensorflow

_HOMES = {
    "UserError": "errors",
    "calibrate": "api.calibrate",
    "check_data": "api.check",
    "compare": "api.compare",
    "dataset_from_marks": "flight.labelling.training_data",
    "evaluate": "api.evaluate",
    "evaluation_plots": "reports.evaluation_plots",
    "export": "api.export",
    "load": "api.predict",
    "load_dataset": "datasets",
    "load_detector": "inference.loading",
    "load_network": "inference.loading",
    "merge_shards": "flight.merging",
    "predict_season": "api.season",
    "pick_photos": "flight.labelling.picking",
    "preset": "config",
    "read_photo": "media.photos",
    "read_study": "studies.definition",
    "study": "api.study",
    "train": "api.train",
    "write_demo_flight": "datasets.demo",
    "write_demo_scenes": "datasets.demo",
}
_HOMES_WITH_TENSORFLOW = {
    "build_backbone": "models.backbones",
    "build_cstd": "models.cstd",
    "build_ssd": "models.ssd",
    "create_detector": "api.keras_workflow",
    "tf_dataset": "api.keras_workflow",
}
_MODULES = ("callbacks", "detectors", "layers", "losses", "ops")
__all__ = ["start_tensorflow", *_HOMES, *_HOMES_WITH_TENSORFLOW, *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tfdefect' has no attribute {name!r}")
    if name not in _HOMES:
        start_tensorflow()
    if name in _MODULES:
        return import_module(f"tfdefect.{name}")
    return getattr(import_module(f"tfdefect.{(_HOMES | _HOMES_WITH_TENSORFLOW)[name]}"), name)


def __dir__() -> list[str]:
    return __all__
