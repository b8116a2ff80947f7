"""`tfdefect.calibrate`."""

import logging
import os
from dataclasses import dataclass
from datetime import date
from typing import Any

from tfdefect.api.evaluate import score_model
from tfdefect.api.held_out import load_labelled, unseen_photos
from tfdefect.api.predict import load
from tfdefect.config import preset
from tfdefect.datasets import select_split
from tfdefect.datasets.loading import DataPaths
from tfdefect.errors import UserError
from tfdefect.evaluation import Evaluation, calibrate_review, choose_thresholds, score
from tfdefect.evaluation.summary import percent
from tfdefect.evaluation.thresholds import describe_choice
from tfdefect.exporting.stored_metadata import store_metadata
from tfdefect.inference.starter import is_starter
from tfdefect.storage.cache_paths import with_urls
from tfdefect.storage.downloads import local_model
from tfdefect.tables import notebook_html, text_table
from tfdefect.urls import local_path

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Recalibration:
    """The same detections, scored at the old thresholds and at the new."""

    before: Evaluation
    after: Evaluation

    def _table(self) -> list[list[str]]:
        rows = [["class", "objects", "threshold", "precision", "recall"]]
        for name, new in self.after.metrics["classes"].items():
            old = self.before.metrics["classes"][name]
            rates = (f"{percent(old[key])} → {percent(new[key])}" for key in ("precision", "recall"))
            rows.append([name, str(new["objects"]), f"{old['threshold']:.3f} → {new['threshold']:.3f}", *rates])
        return rows

    def _lines(self) -> list[str]:
        return [self.after.metrics["threshold_origin"], *self.after.metrics["notes"]]

    def __repr__(self) -> str:
        return "\n".join([text_table(self._table()), "", *self._lines()])

    def _repr_html_(self) -> str:
        return notebook_html(self._lines(), self._table())


def calibrate(
    model: str | os.PathLike[str],
    data: DataPaths,
    *,
    split: str | None = None,
    recall: float | None = None,
    max_passed: float | None = None,
    dry_run: bool = False,
    **layout: Any,
) -> Recalibration:
    """Choose a model's thresholds again on labelled photos, and store them in it. Its weights stay as they are.

    Args:
        model: A run folder, an export or a saved detector.
        data, split, **layout: As for `evaluate`. Photos that the model trained on, or not labelled whole, are left out.
        recall: Choose each class's threshold for this recall, instead of the best F1.
        max_passed: The fraction of defective photos that the review threshold may let pass. By default 0.05.
        dry_run: Store nothing.

    Returns:
        A `Recalibration`, with the `Evaluation`s `before` and `after`.

    Example:
        >>> print(tfdefect.calibrate("runs/demo", "autumn-photos", recall=0.95))
    """
    # It is changed in place, and a change to the local copy of a run in a bucket would be lost.
    path = local_model(model) if dry_run else local_path(with_urls(os.fspath(model)))
    given = {"detect.recall": recall, "detect.max_passed": max_passed}
    goal = preset("demo").with_settings({key: value for key, value in given.items() if value is not None}).detect
    if is_starter(path) and not dry_run:
        raise UserError("The starter is part of the package. Calibrate a copy, made by `tfdefect export starter`.")
    dataset, predictor = load_labelled(data, layout), load(path)
    photos, notes = unseen_photos(select_split(dataset, split)[1], {str(path): predictor.source})
    # What an inspector saw of a photo is what the model had found in it, so it would hide the misses.
    whole = [photo for photo in photos if not photo.annotations.has_crowd]
    notes += [f"{len(photos) - len(whole)} photo(s) with unlabelled regions are left out."] * (len(whole) < len(photos))
    old = predictor.metadata
    if not any(dataset.classes[label] in old.defects for photo in whole for label in photo.annotations.labels):
        raise UserError(
            " ".join([f"These photos hold no labelled {' or '.join(old.defects)} to calibrate on.", *notes])
        )
    before = score_model(predictor, dataset, whole)

    chosen = choose_thresholds(before.photos, before.detections, before.classes, goal.recall)
    absent = [name for name in old.classes if not before.metrics["classes"][name]["ap50"]]
    thresholds = tuple(old.thresholds[row] if name in absent else chosen[row] for row, name in enumerate(old.classes))
    origin = describe_choice(goal.recall, f"{len(whole)} photos, after training, on {date.today()}")
    origin += f" These had no object that was found there, and kept theirs: {', '.join(absent)}." * bool(absent)
    new = old.model_copy(update={"thresholds": thresholds, "threshold_origin": origin})
    new = new.model_copy(update={"review": calibrate_review(before.photos, before.detections, new, goal.max_passed)})
    after = score(
        before.photos,
        before.detections,
        before.classes,
        thresholds=thresholds + (1.0,) * (len(before.classes) - len(thresholds)),
        defect_classes=before.metrics["inspection"]["defect_classes"],
        model=new,
        notes=notes,
    )
    del predictor  # a runtime may hold its file open
    if not dry_run:
        store_metadata(path, new)
    return Recalibration(before, after)
