"""Detections scored against labels, in the pixels of the source photos."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tfdefect.errors import UserError
from tfdefect.evaluation import summary
from tfdefect.evaluation.curves import Curve, ap, ap50, ap50_area, counts_at, curve, map50_interval, mean
from tfdefect.evaluation.matching import ClassMatches, match, match_by_size, match_with_coco_summary
from tfdefect.evaluation.mistakes import Mistake, confusion_matrix, find_false_alarms, find_misses, inspection_counts
from tfdefect.records import Detections, Photo
from tfdefect.tables import notebook_html

if TYPE_CHECKING:
    import pandas

PAPER_THRESHOLD = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """`metrics` is what `metrics.json` holds; the rest is what the report draws."""

    metrics: dict[str, Any]
    curves: dict[str, Curve]  # for the classes that have objects
    misses: list[Mistake]
    false_alarms: list[Mistake]
    photos: Sequence[Photo]
    detections: Sequence[Detections]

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
        return notebook_html(summary.headlines(self.metrics), summary.class_table(self.metrics))


def score(
    photos: Sequence[Photo],
    detections: Sequence[Detections],
    classes: Sequence[str],
    *,
    thresholds: Sequence[float] | None = None,
    defect_classes: Collection[str] | None = None,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Score one `Detections` for each photo; the labels of both index `classes`.

    `thresholds` has a score for each class (default 0.5) and affects no AP. `defect_classes` (default: all) are
    those that make a photo defective. `notes` are sentences to keep with the figures.
    """
    if not photos:
        raise UserError("There are no photos to score.")
    thresholds = [PAPER_THRESHOLD] * len(classes) if thresholds is None else [float(value) for value in thresholds]
    defects = [name for name in classes if defect_classes is None or name in defect_classes]
    matches, coco = match_with_coco_summary(photos, detections, len(classes))
    sizes = match_by_size(photos, detections, len(classes))
    rows = _class_rows(classes, matches, thresholds)
    misses, false_alarms = find_misses(photos, matches, thresholds), find_false_alarms(detections, matches, thresholds)
    metrics = {
        "photos": len(photos),
        "map50": coco["AP50"],
        "map50_interval": map50_interval(matches, len(photos)),
        "map50_area": mean(row["ap50_area"] for row in rows.values()),
        "coco": coco,
        "classes": rows,
        "sizes": {name: _size_row(classes, sized, thresholds) for name, sized in sizes.items()},
        "sources": _source_rows(photos, classes, matches, thresholds),
        "inspection": {
            "defect_classes": defects,
            **inspection_counts(photos, detections, list(rows.values()), np.isin(list(classes), defects)),
        },
        "confusion": confusion_matrix([row["found"] for row in rows.values()], misses, false_alarms).tolist(),
        "notes": list(notes),
    }
    curves = {name: curve(one) for name, one in zip(classes, matches, strict=True) if one.objects}
    return Evaluation(metrics, curves, misses, false_alarms, photos, detections)


def quick_score(
    photos: Sequence[Photo], detections: Sequence[Detections], classes: Sequence[str]
) -> dict[str, float | None]:
    """Only `map50` and `ap` (AP50-95), equal to those of `score`. Both are None where the photos hold no objects."""
    return _means(match(photos, detections, len(classes)))


def _means(matches: Sequence[ClassMatches]) -> dict[str, float | None]:
    return {"map50": mean(map(ap50, matches)), "ap": mean(map(ap, matches))}


def _class_rows(
    classes: Sequence[str], matches: Sequence[ClassMatches], thresholds: Sequence[float]
) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "objects": one.objects,
            "ap50": ap50(one),
            "ap50_area": ap50_area(one),
            "ap": ap(one),
            **counts_at(one, threshold),
            "at_paper_threshold": counts_at(one, PAPER_THRESHOLD),
        }
        for name, one, threshold in zip(classes, matches, thresholds, strict=True)
    }


def _size_row(classes: Sequence[str], matches: Sequence[ClassMatches], thresholds: Sequence[float]) -> dict[str, Any]:
    rows = {
        name: {"objects": one.objects, "ap50": ap50(one), "recall": counts_at(one, threshold)["recall"]}
        for name, one, threshold in zip(classes, matches, thresholds, strict=True)
    }
    return {"objects": sum(one.objects for one in matches), "map50": mean(map(ap50, matches)), "classes": rows}


def _source_rows(
    photos: Sequence[Photo], classes: Sequence[str], matches: Sequence[ClassMatches], thresholds: Sequence[float]
) -> dict[str, Any]:
    """Empty unless the photos come from several data sets."""
    sources = np.array([photo.source for photo in photos])
    names, rows = list(dict.fromkeys(sources.tolist())), {}
    for name in names if len(names) > 1 else ():
        own = sources == name
        part = [one.within(own) for one in matches]
        rows[name] = {"photos": int(own.sum()), **_means(part), "classes": _class_rows(classes, part, thresholds)}
    return rows
