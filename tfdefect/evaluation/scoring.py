"""Detections scored against labels, in the pixels of the source photos."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tfdefect.errors import UserError
from tfdefect.evaluation import curves, error_analysis, summary
from tfdefect.evaluation.curves import PrecisionRecallCurve, ap, ap50, counts_at, mean, precision_recall_curve
from tfdefect.evaluation.error_analysis import ErrorCase
from tfdefect.evaluation.matching import ClassMatches, match_by_size, match_for_ap, match_with_coco_summary
from tfdefect.metadata import Metadata
from tfdefect.records import Detections, Photo
from tfdefect.tables import notebook_html
from tfdefect.verdicts import Criteria, describe_limits, describe_thresholds

if TYPE_CHECKING:
    import pandas

PAPER_THRESHOLD = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The content of `metrics.json` as `metrics`, and the data for the report's plots and crops."""

    metrics: dict[str, Any]
    curves: dict[str, PrecisionRecallCurve]  # for the classes that have objects
    misses: list[ErrorCase]
    false_alarms: list[ErrorCase]
    photos: Sequence[Photo]
    detections: Sequence[Detections]
    criteria: Criteria

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.metrics["classes"])

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each class. Needs pandas."""
        import pandas

        rows = pandas.json_normalize(list(self.metrics["classes"].values()))
        return rows.set_axis(pandas.Index(self.classes, name="class"))

    def __repr__(self) -> str:
        return summary.text_summary(self.metrics)

    def _repr_html_(self) -> str:
        return notebook_html(summary.summary_lines(self.metrics), summary.class_table(self.metrics))


def score(
    photos: Sequence[Photo],
    detections: Sequence[Detections],
    class_names: Sequence[str],
    *,
    thresholds: Sequence[float] | None = None,
    defect_classes: Collection[str] | None = None,
    model: Metadata | None = None,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Compute COCO's metrics, per-class and per-size metrics, and errors for detections from any source.

    Args:
        photos: Labelled photos.
        detections: One `Detections` for each photo, with xyxy boxes in its pixels.
        class_names: The names that the labels of both index.
        thresholds: A score threshold for each class (default: the model's, or 0.5). No AP depends on them.
        defect_classes: The names of the classes that make a photo defective (default: the model's, or all).
        model: The metadata of a model of ours. It adds the verdicts `review` and `not recognised`.
        notes: Sentences to keep with the metrics.

    Returns:
        An `Evaluation`, whose `metrics` are fractions from 0 to 1, counts, or None where undefined.

    Example:
        >>> result = tfdefect.evaluate("runs/demo", "runs/demo/scenes")
        >>> score(result.photos, result.detections, result.classes).metrics["map50"]
    """
    if not photos:
        raise UserError("There are no photos to score.")
    origin = describe_thresholds(model, thresholds)
    if model:
        thresholds = model.thresholds if thresholds is None else thresholds
        defect_classes = defect_classes or model.defects
    thresholds = [PAPER_THRESHOLD] * len(class_names) if thresholds is None else [float(value) for value in thresholds]
    defects = [name for name in class_names if defect_classes is None or name in defect_classes]
    criteria = Criteria.of(class_names, thresholds, defects, model)
    matches, coco = match_with_coco_summary(photos, detections, len(class_names))
    matches_by_size = match_by_size(photos, detections, len(class_names))
    per_class = _class_metrics(class_names, matches, thresholds)
    rows = list(per_class.values())
    misses, false_alarms = error_analysis.find_errors(photos, detections, matches, thresholds)
    inspection = error_analysis.inspection_metrics(photos, detections, matches, criteria)
    metrics = {
        "photos": len(photos),
        "map50": coco["AP50"],
        "map50_interval": curves.map50_interval(matches, len(photos)),
        "map50_area": mean(row["ap50_area"] for row in rows),
        "coco": coco,
        "classes": per_class,
        "sizes": {size: _size_metrics(class_names, subset, thresholds) for size, subset in matches_by_size.items()},
        "sources": _source_metrics(photos, class_names, matches, thresholds),
        "inspection": {"defect_classes": defects, **inspection},
        "confusion": error_analysis.confusion_matrix([row["found"] for row in rows], misses, false_alarms).tolist(),
        "false_alarm_kinds": error_analysis.count_kinds(photos, false_alarms),
        "threshold_origin": origin,
        "notes": [*notes, *(describe_limits(model) if model else ())],
    }
    pr_curves = {name: precision_recall_curve(m) for name, m in zip(class_names, matches, strict=True) if m.num_gt}
    return Evaluation(metrics, pr_curves, misses, false_alarms, photos, detections, criteria)


def quick_score(
    photos: Sequence[Photo], detections: Sequence[Detections], class_names: Sequence[str]
) -> dict[str, float | None]:
    """Only `map50` and `ap` (AP50-95), equal to those of `score`. Both are None where the photos hold no objects."""
    return _mean_aps(match_for_ap(photos, detections, len(class_names)))


def _mean_aps(matches: list[ClassMatches]) -> dict[str, float | None]:
    return {"map50": mean(map(ap50, matches)), "ap": mean(map(ap, matches))}


def _class_metrics(class_names: Sequence[str], matches: list[ClassMatches], thresholds: list[float]) -> dict[str, Any]:
    return {
        name: {
            "objects": class_matches.num_gt,
            "ap50": ap50(class_matches),
            "ap50_area": curves.ap50_area(class_matches),
            "ap": ap(class_matches),
            **counts_at(class_matches, threshold),
            "at_paper_threshold": counts_at(class_matches, PAPER_THRESHOLD),
        }
        for name, class_matches, threshold in zip(class_names, matches, thresholds, strict=True)
    }


def _size_metrics(class_names: Sequence[str], matches: list[ClassMatches], thresholds: list[float]) -> dict[str, Any]:
    per_class = _class_metrics(class_names, matches, thresholds)
    rows = {name: {key: row[key] for key in ("objects", "ap50", "recall")} for name, row in per_class.items()}
    return {"objects": sum(row["objects"] for row in rows.values()), "map50": mean(map(ap50, matches)), "classes": rows}


def _source_metrics(
    photos: Sequence[Photo], class_names: Sequence[str], matches: list[ClassMatches], thresholds: list[float]
) -> dict[str, Any]:
    """Empty unless the photos come from several data sets."""
    sources = [photo.source for photo in photos]
    if len(set(sources)) == 1:
        return {}
    metrics = {}
    for source in dict.fromkeys(sources):
        photo_mask = np.array(sources) == source
        subset = [class_matches.subset(photo_mask) for class_matches in matches]
        per_class = _class_metrics(class_names, subset, thresholds)
        metrics[source] = {"photos": sources.count(source), **_mean_aps(subset), "classes": per_class}
    return metrics
