"""`tfdefect.export`."""

import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from tfdefect.api.evaluate import evaluate
from tfdefect.api.predict import TrainedModel
from tfdefect.datasets import load_dataset, select_split
from tfdefect.datasets.loading import DataPaths
from tfdefect.errors import UserError
from tfdefect.exporting.agreement import Deviation
from tfdefect.exporting.calibration import calibration_images
from tfdefect.exporting.source import ExportSource
from tfdefect.inference.loading import is_keras_model, saved_model_of
from tfdefect.inference.runtimes import CONVERTED, FORMAT_NAMES, outputs_at
from tfdefect.inference.runtimes.base import Precision, Runtime
from tfdefect.inference.starter import announce_starter
from tfdefect.run_folder import RunFolder
from tfdefect.storage import filesystem
from tfdefect.storage.downloads import local_model
from tfdefect.storage.mirror import Mirror, open_mirror
from tfdefect.training.run_record import data_of_run
from tfdefect.urls import absolute_location, is_url

log = logging.getLogger(__name__)

MAX_DROPS: dict[Precision, float] = {"float32": 0.3, "float16": 0.3, "int8": 1.0}  # points of mAP50


@dataclass(frozen=True)
class Export(os.PathLike[str]):
    """A checked export. It can be given wherever a model's path can."""

    path: Path  # of one in a bucket, a local copy
    deviation: Deviation
    source_map50: float | None = None  # fractions, where labelled photos were at hand
    map50: float | None = None

    def __fspath__(self) -> str:
        return str(self.path)


def export(
    model: str | os.PathLike[str],
    format: str,
    out: str | os.PathLike[str],
    *,
    precision: Precision = "float32",
    data: DataPaths = (),
    max_drop: float | None = None,
) -> Export:
    """Convert a trained model. Nothing appears at `out` unless it agrees with its source.

    Args:
        model: A run folder, a SavedModel, a saved detector (`.keras`) or `starter`.
        format: `savedmodel`, `onnx`, `openvino` or `litert`.
        out: A new folder, or a file with the format's suffix. Like `model` and `data`, it may be a URL.
        precision: `float32`, `float16` or `int8`.
        data: Labelled photos. INT8 is calibrated on their training split, and takes a run's own by default.
        max_drop: With `data`, the points of mAP50 that the export may lose on the validation split.

    Returns:
        The `Export`, with its deviation from the source and any scores.

    Example:
        >>> tfdefect.export("runs/demo", "onnx", "exports/demo.onnx")
    """
    location, path = absolute_location(out), local_model(model)
    if is_url(location) and location.count("/") == 2:
        raise UserError(f"{location} is a whole bucket. Name a new folder or file in it.")
    if not is_url(location):
        return _export(path, format, Path(location), precision, data, max_drop)
    with open_mirror(location) as mirror:
        # The export may be a folder, or one or two files, so it is uploaded from the folder above.
        above = Mirror(mirror.path.parent, location.rpartition("/")[0])
        for output in outputs_at(format, mirror.path):
            if filesystem.exists(taken := f"{above.location}/{output.name}"):
                raise UserError(f"{taken} already exists. Remove it, or choose another --out.")
        shutil.rmtree(above.path)
        result = _export(path, format, mirror.path, precision, data, max_drop)
        model_file = CONVERTED[format].file_at(mirror.path) if format in CONVERTED else mirror.path / "saved_model.pb"
        above.push(last=[model_file.relative_to(above.path).as_posix()])
    return result


def _export(
    model: Path, format: str, out: Path, precision: Precision, data: DataPaths, max_drop: float | None
) -> Export:
    _refuse_bad_request(model, format, out, precision)
    announce_starter(model)
    max_drop = MAX_DROPS[precision] if max_drop is None else max_drop
    layout: dict[str, Any] = {}
    if precision == "int8" and not data:
        advice = "INT8 needs labelled photos, to calibrate on and to be scored on. Give them with --data."
        if not RunFolder(model).record.is_file():
            raise UserError(advice)
        data, layout = data_of_run(RunFolder(model), advice)
    dataset = load_dataset(data, **layout) if data else None
    source = ExportSource(model)

    from tfdefect.exporting.writing import exporting, synthetic_images  # after TensorFlow's quiet start

    if dataset:
        log.info("Reading photos to calibrate and compare on.")
        photos = dataset.splits.get("train") or select_split(dataset)[1]
        images = calibration_images(TrainedModel(source.runtime, source.metadata), photos)
    else:
        images = synthetic_images(source)

    def map50(runtime: Runtime) -> float:
        scored = evaluate(TrainedModel(runtime, source.metadata, source=model), data, **layout)
        if scored.metrics["map50"] is None:
            raise UserError("The validation photos hold no labelled object, so the export cannot be scored on them.")
        return scored.metrics["map50"]

    before = map50(source.runtime) if dataset else None
    log.info("Converting %s to %s in %s.", source.path, format, precision)
    with exporting(source, format, precision, images, out) as written:
        if before is None:
            return Export(out, written.deviation)
        after = map50(written.runtime)
        if not 100 * (before - after) <= max_drop:
            raise UserError(
                f"The export scores {100 * after:.2f} mAP50 where its source scores {100 * before:.2f}, so it was not "
                f"kept. Choose a higher --precision, or accept the loss with a --max-drop above {max_drop:g}."
            )
        return Export(out, written.deviation, before, after)


def _refuse_bad_request(model: Path, format: str, out: Path, precision: Precision) -> None:
    for value, known in ((format, FORMAT_NAMES), (precision, get_args(Precision))):
        if value not in known:
            raise UserError(f"{value!r} is not one of: {', '.join(known)}.")
    if format not in CONVERTED and precision != "float32":
        raise UserError(f"A SavedModel is float32. For {precision}, choose one of: {', '.join(CONVERTED)}.")
    if not is_keras_model(model) and out.resolve().is_relative_to(saved_model_of(model).resolve()):
        raise UserError(f"{out} is inside the model to export. Choose another --out.")
    for other in CONVERTED.values():
        if out.suffix == other.suffix and format != other.name:
            raise UserError(f"{out} is named like a file for {other.title}, but the format is {format}.")
    converted = CONVERTED.get(format)
    is_folder = not converted or converted.file_at(out) != out
    for path in outputs_at(format, out):
        if os.path.lexists(path) and not (is_folder and path.is_dir() and not any(path.iterdir())):
            raise UserError(f"{path} already exists. Remove it, or choose another --out.")
    if converted:
        converted.require(converted.modules[0])
