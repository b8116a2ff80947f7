"""`tfdefect.compare`."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfdefect.api.evaluate import check_request, defects_of, score_model
from tfdefect.api.held_out import load_labelled, unseen_photos
from tfdefect.api.predict import TrainedModel, load
from tfdefect.datasets import select_split
from tfdefect.datasets.leaks.manifest import in_split, splits_of_model
from tfdefect.datasets.loading import DataPaths
from tfdefect.errors import UserError
from tfdefect.evaluation.comparison import Comparison, compare_evaluations
from tfdefect.inference.views.viewer import Tiles
from tfdefect.storage.mirror import output_location
from tfdefect.urls import is_url, parse_location

log = logging.getLogger(__name__)

Model = str | os.PathLike[str] | TrainedModel


def compare(
    models: Sequence[Model] | Mapping[str, Model],
    data: DataPaths,
    *,
    split: str | None = None,
    out: str | os.PathLike[str] | None = None,
    tiles: Tiles = "auto",
    threshold: float | None = None,
    defect_classes: Sequence[str] | None = None,
    **layout: Any,
) -> Comparison:
    """Compare models with the first of them, on the photos that none of them trained on.

    Args:
        models: Two or more of whatever `load` takes or gives; in a dict, to name them.
        data, split, out, tiles, threshold, defect_classes, **layout: As for `evaluate`.

    Returns:
        The `Comparison`, whose `metrics` hold the paired differences and their 95% intervals.

    Example:
        >>> print(tfdefect.compare(["runs/old", "runs/new"], "runs/new"))
    """
    named = models if isinstance(models, Mapping) else {_name(model, row): model for row, model in enumerate(models, 1)}
    if isinstance(models, str) or len(named) < max(len(models), 2):
        raise UserError("A comparison needs two or more different models.")
    check_request(threshold, tiles, out)
    dataset = load_labelled(data, layout)
    predictors = {name: one if isinstance(one, TrainedModel) else load(one) for name, one in named.items()}
    split, labelled = select_split(dataset, split)
    photos, notes = unseen_photos(labelled, {name: predictor.source for name, predictor in predictors.items()})
    defects = defect_classes or [name for one in predictors.values() for name in defects_of(one.metadata, dataset)]
    if unknown := set(defects).difference(dataset.classes, *(one.metadata.classes for one in predictors.values())):
        raise UserError(f"{min(unknown)!r} is not a class of the data or of any model.")

    evaluations = {}
    for name, predictor in predictors.items():
        model = predictor.metadata
        known = [defect for defect in defects if defect in model.classes + dataset.classes]
        evaluations[name] = score_model(predictor, dataset, photos, tiles, threshold, known)
        if missing := [defect for defect in dataset.classes if defect not in model.classes]:
            notes.append(f"{name} does not know {', '.join(missing)}, so every such object counts as missed.")
        if (record := splits_of_model(predictor.source)) and (tuned := in_split(record, "val", photos)):
            notes.append(f"{name} chose its epoch and thresholds on {len(tuned)} of these, which flatters it a little.")
    log.info("Comparing.")
    comparison = compare_evaluations(evaluations, notes)
    if out is not None:
        from tfdefect.reports.evaluation_page import write_comparison

        with output_location(out) as folder:
            write_comparison(folder, comparison, f"Comparison on the {split} split")
    return comparison


def _name(model: Model, number: int) -> str:
    if isinstance(model, TrainedModel):
        return f"model {number}"
    return location if is_url(location := parse_location(model)) else str(Path(location))
