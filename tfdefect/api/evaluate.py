"""`tfdefect.evaluate`."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from tfdefect.api.held_out import load_labelled, recorded_splits
from tfdefect.api.predict import TrainedModel, load
from tfdefect.datasets import select_split
from tfdefect.datasets.leaks.manifest import SplitRecord, splits_of_model, trained_on
from tfdefect.datasets.loading import DataPaths
from tfdefect.equipment.classes import infer_defect_classes, names_damage
from tfdefect.errors import UserError
from tfdefect.evaluation import Evaluation, score
from tfdefect.evaluation.results_file import read_results
from tfdefect.inference.pyramid import read_picture
from tfdefect.inference.views.viewer import Tiles, Viewer, check_tiles
from tfdefect.metadata import Metadata
from tfdefect.output_folder import JOURNAL, SEASON
from tfdefect.records import Dataset, Examined, Photo, relabel
from tfdefect.run_folder import RunFolder, run_of
from tfdefect.storage import filesystem
from tfdefect.storage.downloads import local_copy, local_model
from tfdefect.storage.mirror import output_location
from tfdefect.threads import parallel_map
from tfdefect.urls import is_url, parse_location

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
        data: One or more data sets, in any format that we read; or a run folder, for its own validation photos.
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
    check_request(threshold, tiles, out)
    if not (model is None or isinstance(model, TrainedModel)):
        model = local_model(model)
    results = None if predictions is None else local_copy(predictions)
    dataset = load_labelled(data, layout)
    source = model.source if isinstance(model, TrainedModel) else model
    run, record = run_of(source) if source else None, splits_of_model(source)
    held_out = _held_out_by_run(dataset, record) if record else {}
    split, photos = select_split(replace(dataset, splits={**dataset.splits, **held_out}), split)
    notes = []
    if split in held_out:
        notes.append(f"The data has no {split} split, so these are the photos that the run held out.")

    if model is None:
        path = Path(str(results))
        evaluation, name = _score_results(path, dataset, split, threshold, defect_classes), path.name
    else:
        predictor = model if isinstance(model, TrainedModel) else load(Path(model))
        notes += _training_notes(record, photos, complete=run is not None)
        evaluation = score_model(predictor, dataset, photos, tiles, threshold, defect_classes, notes)
        name = predictor.metadata.preset
    if out is not None:
        from tfdefect.reports.evaluation_page import write_evaluation  # Matplotlib is slow to import

        log.info("Writing the report.")
        history = run.read_history() if run and run.history.is_file() else None
        with output_location(out) as folder:
            write_evaluation(folder, evaluation, history=history, title=f"{name} on the {split} split")
    return evaluation


def check_request(threshold: float | None, tiles: Tiles, out: str | os.PathLike[str] | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise UserError(f"The threshold is a score from 0 to 1, not {threshold}.")
    check_tiles(tiles)
    if out is not None:
        location = parse_location(out)
        if filesystem.exists(f"{location}/{RunFolder(Path()).record}"):
            raise UserError(f"{out} is a run folder, whose own report would be lost. Choose another --out.")
        if any(filesystem.exists(f"{location}/{name}") for name in (JOURNAL, SEASON)):
            raise UserError(f"{out} holds a flight, whose report would be lost. Choose another --out.")
        if is_url(location):
            filesystem.require_writable(location)
        else:
            Path(location).mkdir(parents=True, exist_ok=True)


def score_model(
    predictor: TrainedModel,
    dataset: Dataset,
    photos: Sequence[Photo],
    tiles: Tiles = "auto",
    threshold: float | None = None,
    defect_classes: Sequence[str] | None = None,
    notes: Sequence[str] = (),
) -> Evaluation:
    """On some of a data set's photos. The evaluation's classes are the model's, then any others of the data."""
    own = predictor.metadata
    class_names = tuple(dict.fromkeys(own.classes + dataset.classes))
    notes, unknown = [*notes, *_class_notes(own.classes, dataset.classes)], class_names[len(own.classes) :]
    _check_defect_classes(defect_classes, class_names)
    log.info("Examining %d photos in %s.", len(photos), predictor.runtime.name)
    pixels = parallel_map(partial(read_picture, Viewer(own, tiles)), (photo.path for photo in photos))
    detections = list(
        tqdm(predictor.detect(pixels, tiles), "Detecting", len(photos), False, unit="photo", disable=None)
    )
    log.info("Scoring.")
    return score(
        relabel(photos, dataset.classes, class_names),
        detections,
        class_names,
        thresholds=own.thresholds + (1.0,) * len(unknown) if threshold is None else [threshold] * len(class_names),
        defect_classes=defect_classes or defects_of(own, dataset),
        model=own,
        notes=notes + _view_notes(detections),
    )


def defects_of(model: Metadata | None, dataset: Dataset) -> tuple[str, ...]:
    """The model's defect classes, and those that the labels suggest among the classes that it does not know."""
    own, known = (model.defect_classes, model.classes) if model else ((), ())
    if set(dataset.classes) <= set(known):
        return own
    inferred = infer_defect_classes(dataset.classes, [photo for part in dataset.splits.values() for photo in part])
    return own + tuple(name for name in inferred if name not in known)


def _score_results(
    path: Path, dataset: Dataset, split: str, threshold: float | None, defect_classes: Sequence[str] | None
) -> Evaluation:
    photos, defects, notes = dataset.splits[split], defects_of(None, dataset), []
    merged = len({photo.source for part in dataset.splits.values() for photo in part}) > 1
    detections, class_names = read_results(
        path, photos, dataset.classes, None if merged else dataset.category_ids_of(split)
    )
    if unlabelled := class_names[len(dataset.classes) :]:
        labels = sorted({label for found in detections for label in found.labels.tolist()})
        notes += _class_notes([class_names[label] for label in labels], dataset.classes, is_model=False)
        defects += tuple(filter(names_damage, unlabelled))  # equipment would flag every photo, and hide the misses
    lowest = min((found.scores[-1] for found in detections if len(found)), default=0)
    if lowest > CUT_RESULTS:
        notes.append(f"The lowest score is {lowest:.2f}. AP is understated where results are cut at a threshold.")
    _check_defect_classes(defect_classes, class_names)
    log.info("Scoring.")
    thresholds = None if threshold is None else [threshold] * len(class_names)
    return score(
        photos, detections, class_names, thresholds=thresholds, defect_classes=defect_classes or defects, notes=notes
    )


def _check_defect_classes(defect_classes: Sequence[str] | None, class_names: Sequence[str]) -> None:
    if unknown := [name for name in defect_classes or () if name not in class_names]:
        raise UserError(f"{unknown[0]!r} is not a class. The classes are: {', '.join(class_names)}")


def _held_out_by_run(dataset: Dataset, record: SplitRecord) -> dict[str, tuple[Photo, ...]]:
    """The validation split that a run made for itself, if this is that data: all those photos and more."""
    val = () if "val" in dataset.splits else recorded_splits(dataset, record).get("val", ())
    return {"val": val} if 0 < len(val) < sum(map(len, dataset.splits.values())) else {}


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


def _training_notes(record: SplitRecord | None, photos: Sequence[Photo], complete: bool) -> list[str]:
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
