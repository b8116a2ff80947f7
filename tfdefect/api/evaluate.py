"""`tfdefect.evaluate`."""

import json
import logging
import os
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from tfdefect.api.predict import TrainedModel, load
from tfdefect.datasets import load_dataset, select_split
from tfdefect.datasets.leaks.fingerprints import fingerprint
from tfdefect.datasets.leaks.manifest import trained_on
from tfdefect.datasets.loading import DataPaths
from tfdefect.equipment.classes import infer_defect_classes, names_damage
from tfdefect.errors import UserError
from tfdefect.evaluation import Evaluation, score
from tfdefect.evaluation.results_file import read_results
from tfdefect.inference.pyramid import read_picture
from tfdefect.inference.views.viewer import Tiles, Viewer, check_tiles
from tfdefect.parsing import read_json
from tfdefect.records import Dataset, Detections, Examined, Photo, relabel, with_unique_ids
from tfdefect.run_folder import RunFolder
from tfdefect.threads import parallel_map

log = logging.getLogger(__name__)

CUT_RESULTS = 0.05  # a results file with no lower score was probably cut at a threshold


def evaluate(
    model: str | os.PathLike[str] | TrainedModel | None = None,
    data: DataPaths = (),
    *,
    predictions: str | os.PathLike[str] | None = None,
    split: str | None = None,
    out: str | os.PathLike[str] | None = None,
    tiles: Tiles = "auto",
    threshold: float | None = None,
    defect_classes: Sequence[str] | None = None,
    **layout: Any,
) -> Evaluation:
    """Score a model, or a file of detections, on labelled photos.

    Args:
        model: Whatever `load` takes or gives.
        data: One or more data sets, in any format that we read.
        predictions: A COCO results file, instead of a model.
        split: By default `val`, else `test`, else the only one.
        out: A folder for `metrics.json` and `report.html`.
        tiles: `auto` (the model's own views), `off`, `closer`, or the scale of tiles in input pixels per photo pixel.
        threshold, defect_classes: Replace the model's own.
        **layout: `format`, `photos`, `labels`, `classes` and `exif`, as for `load_dataset`.

    Returns:
        The `Evaluation`, whose `metrics` hold mAP50, AP50-95 and the figures by class and by photo.

    Example:
        >>> tfdefect.evaluate("runs/demo", "runs/demo/scenes", split="test").metrics["map50"]
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either a model or --predictions.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise UserError(f"The threshold is a score from 0 to 1, not {threshold}.")
    check_tiles(tiles)
    if out is not None:
        if RunFolder(Path(out)).record.exists():
            raise UserError(f"{out} is a run folder, whose own report would be lost. Choose another --out.")
        Path(out).mkdir(parents=True, exist_ok=True)
    log.info("Reading the labels.")
    dataset = load_dataset(data, **layout)
    source = model.source if isinstance(model, TrainedModel) else model
    run = _run_of(source)
    record = read_json(run.splits) if run else _splits_of_detector(source)
    held_out = _held_out_by_run(dataset, record) if record else {}
    split, photos = select_split(replace(dataset, splits={**dataset.splits, **held_out}), split)
    notes = []
    if split in held_out:
        notes.append(f"The data has no {split} split, so these are the photos that the run held out.")

    defects = infer_defect_classes(dataset.classes, [photo for part in dataset.splits.values() for photo in part])
    detections: Sequence[Detections]
    if model is None:
        path, thresholds, own = Path(str(predictions)), None, None
        merged = len({photo.source for part in dataset.splits.values() for photo in part}) > 1
        ids = None if merged else dataset.category_ids_of(split)
        detections, class_names = read_results(path, photos, dataset.classes, ids)
        if unlabelled := class_names[len(dataset.classes) :]:
            labels = sorted({label for found in detections for label in found.labels.tolist()})
            notes += _class_notes([class_names[label] for label in labels], dataset.classes, is_model=False)
            defects += tuple(filter(names_damage, unlabelled))  # equipment would flag every photo, and hide the misses
        lowest = min((found.scores[-1] for found in detections if len(found)), default=0)
        if lowest > CUT_RESULTS:
            notes.append(f"The lowest score is {lowest:.2f}. AP is understated where results are cut at a threshold.")
        title = f"{path.name} on the {split} split"
    else:
        predictor = model if isinstance(model, TrainedModel) else load(Path(model))
        own = predictor.metadata
        class_names = tuple(dict.fromkeys(own.classes + dataset.classes))
        notes += _class_notes(own.classes, dataset.classes) + _training_notes(record, photos, complete=run is not None)
        photos = relabel(photos, dataset.classes, class_names)
        unknown = class_names[len(own.classes) :]
        thresholds = own.thresholds + (1.0,) * len(unknown)
        defects = own.defect_classes + tuple(name for name in defects if name in unknown)
        log.info("Examining %d photos in %s.", len(photos), predictor.runtime.name)
        pixels = parallel_map(partial(read_picture, Viewer(own, tiles)), (photo.path for photo in photos))
        progress = tqdm(predictor.detect(pixels, tiles), "Detecting", len(photos), False, unit="photo", disable=None)
        detections = examined = list(progress)
        notes, title = notes + _view_notes(examined), f"{own.preset} on the {split} split"

    if unknown_names := [name for name in defect_classes or () if name not in class_names]:
        raise UserError(f"{unknown_names[0]!r} is not a class. The classes are: {', '.join(class_names)}")
    log.info("Scoring.")
    evaluation = score(
        photos,
        detections,
        class_names,
        thresholds=thresholds if threshold is None else [threshold] * len(class_names),
        defect_classes=defect_classes or defects,
        model=own,
        notes=notes,
    )
    if out is not None:
        from tfdefect.reports.evaluation_page import write_evaluation  # Matplotlib is slow to import

        log.info("Writing the report.")
        history = run.read_history() if run and run.history.is_file() else None
        write_evaluation(Path(out), evaluation, history=history, title=title)
    return evaluation


def _run_of(source: str | os.PathLike[str] | None) -> RunFolder | None:
    """The run that a model is, or whose own SavedModel it is."""
    if source is None:
        return None
    path = Path(source).resolve()
    run = RunFolder(path.parent if path == RunFolder(path.parent).saved_model else path)
    return run if run.splits.is_file() else None


def _splits_of_detector(source: str | os.PathLike[str] | None) -> dict[str, Any] | None:
    """A saved detector's `splits_json`. What is wrong with a file that has none is for `load` to say."""
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):
        if source and Path(source).suffix == ".keras":
            return json.loads(json.loads(zipfile.Path(source, "config.json").read_bytes())["config"]["splits"])
    return None


def _held_out_by_run(dataset: Dataset, record: dict[str, Any]) -> dict[str, tuple[Photo, ...]]:
    """The validation split that a run made for itself, if this is that data: all those photos and more."""
    if dataset.splits.keys() & {"val"} or "val" not in record["splits"]:
        return {}
    wanted = {(Path(entry["name"]).name, entry["photo"]) for entry in record["splits"]["val"]}
    names = {name for name, _ in wanted}
    photos = [photo for part in dataset.splits.values() for photo in part]
    namesakes = {
        photo: (name, fingerprint(photo.path)[0]) for photo in photos if (name := Path(photo.name).name) in names
    }
    held_out = [photo for photo, key in namesakes.items() if key in wanted]
    whole = wanted <= set(namesakes.values()) and len(held_out) < len(photos)
    return {"val": with_unique_ids(held_out)} if whole else {}


def _class_notes(detected: Sequence[str], labelled: Sequence[str], is_model: bool = True) -> list[str]:
    """A results file does not show which classes its model knows, but `Broken` beside `broken` is a misspelling."""
    misspelt = {name.casefold() for name in {*detected} - {*labelled}} & {name.casefold() for name in labelled}
    if labelled and not set(detected) & set(labelled) and (is_model or misspelt):
        raise UserError(
            f"The model's classes ({', '.join(detected)}) and the data's ({', '.join(labelled)}) share no name."
        )
    notes = []
    if is_model and (unknown := [name for name in labelled if name not in detected]):
        notes.append(f"The model does not know {', '.join(unknown)}, so every such object counts as missed.")
    if unlabelled := [name for name in detected if name not in labelled]:
        notes.append(f"The data has no class {', '.join(unlabelled)}, so every such detection counts as a false alarm.")
    return notes


def _training_notes(record: dict[str, Any] | None, photos: Sequence[Photo], complete: bool) -> list[str]:
    """A detector's `record` is not `complete`: `fit` can be given any photos."""
    if record and (seen := trained_on(record, photos)):
        return [
            f"The model trained on {len(seen)} of these {len(photos)} photos or on copies of them, such as "
            f"{seen[0].name}. It will score lower on new ones."
        ]
    if not complete:
        return ["This model does not list its training photos, so they could be among these. A run folder does."]
    return []


def _view_notes(detections: Sequence[Examined]) -> list[str]:
    views, counts = sum(found.views for found in detections), Counter(found.mode for found in detections)
    return [
        f"{counts[mode]} of {len(detections)} photos were {words} as well as seen whole: "
        f"{views / len(detections):.1f} views a photo."
        for mode, words in (("tiled", "tiled"), ("closer", "looked at closer"))
        if counts[mode]
    ]
