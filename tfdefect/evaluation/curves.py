"""Precision, recall and the areas under their curves, from one class's matches. Undefined values are None."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tfdefect.evaluation.matching import ClassMatches

COCO_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Curve:
    """What each distinct score [S], highest first, gives as a threshold, at IoU 0.5."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray


def curve(matches: ClassMatches) -> Curve:
    counted = matches.hits[0] | matches.false_alarms[0]
    scores = matches.scores[counted]
    last_of_tie = np.flatnonzero(np.diff(scores, append=-np.inf))
    hits, kept = np.cumsum(matches.hits[0, counted])[last_of_tie], last_of_tie + 1
    return Curve(scores[last_of_tie], hits / kept, hits / max(matches.objects, 1), 2 * hits / (kept + matches.objects))


def counts_at(matches: ClassMatches, threshold: float) -> dict[str, float | None]:
    """Counts and rates at IoU 0.5 for the detections that score at least `threshold`."""
    kept = matches.scores >= threshold
    found, false_alarms = int(matches.hits[0, kept].sum()), int(matches.false_alarms[0, kept].sum())
    return {
        "threshold": threshold,
        "found": found,
        "missed": matches.objects - found,
        "false_alarms": false_alarms,
        "precision": ratio(found, found + false_alarms),
        "recall": ratio(found, matches.objects),
        "f1": ratio(2 * found, found + false_alarms + matches.objects) if matches.objects else None,
    }


def ap50(matches: ClassMatches) -> float | None:
    """COCO's average precision at IoU 0.5: the mean precision at 101 recalls."""
    return _coco_ap(matches.hits[0], matches.false_alarms[0], matches.objects)


def ap(matches: ClassMatches) -> float | None:
    """The same, averaged over all IoU thresholds."""
    return mean(_coco_ap(*pair, matches.objects) for pair in zip(matches.hits, matches.false_alarms, strict=True))


def ap50_area(matches: ClassMatches) -> float | None:
    """The exact area under the precision envelope at IoU 0.5, as Pascal VOC (2010 on) and the SSD paper define AP."""
    _, precision = _envelope(matches.hits[0], matches.false_alarms[0])
    return ratio(float(precision.sum()), matches.objects)


def map50_interval(matches: Sequence[ClassMatches], num_photos: int, resamples: int = 1000) -> list[float] | None:
    """A seeded 95% bootstrap interval. It redraws whole photos, as the objects of one are not independent."""
    if num_photos < 2:
        return None
    random, values = np.random.default_rng(0), []
    for _ in range(resamples):
        copies = np.bincount(random.integers(num_photos, size=num_photos), minlength=num_photos)
        value = mean(_ap50_with_copies(one_class, copies) for one_class in matches)
        if value is not None:
            values.append(value)
    return np.percentile(values, [2.5, 97.5]).tolist() if values else None


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return ratio(sum(defined), len(defined))


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _ap50_with_copies(matches: ClassMatches, copies: np.ndarray) -> float | None:
    weights = copies[matches.photos]
    objects = int(copies[matches.object_photos].sum())
    return _coco_ap(matches.hits[0] * weights, matches.false_alarms[0] * weights, objects)


def _coco_ap(hits: np.ndarray, false_alarms: np.ndarray, objects: int) -> float | None:
    if not objects:
        return None
    found, precision = _envelope(hits, false_alarms)
    return float(np.append(precision, 0)[np.searchsorted(found / objects, COCO_RECALLS)].mean())


def _envelope(hits: np.ndarray, false_alarms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each hit: the hits so far, and the best precision from there on. Both inputs [D] are flags or counts."""
    places = np.flatnonzero(hits)
    found = np.cumsum(hits[places])
    precision = found / (found + np.cumsum(false_alarms)[places])
    return found, np.maximum.accumulate(precision[::-1])[::-1]
