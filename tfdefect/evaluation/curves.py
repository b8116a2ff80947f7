"""Precision, recall and average precision (AP) from one class's matches. Undefined values are None."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from tfdefect.evaluation.matching import ClassMatches

COCO_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """Arrays [S] at IoU 0.5, with each of the S distinct scores as the threshold, highest first."""

    threshold: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray


def precision_recall_curve(matches: ClassMatches) -> PrecisionRecallCurve:
    counted = matches.tp[0] | matches.fp[0]
    scores, num_gt = matches.scores[counted], matches.num_gt
    last_of_tie = np.flatnonzero(np.diff(scores, append=-np.inf))
    tp, num_kept = np.cumsum(matches.tp[0, counted])[last_of_tie], last_of_tie + 1
    return PrecisionRecallCurve(scores[last_of_tie], tp / num_kept, tp / max(num_gt, 1), 2 * tp / (num_kept + num_gt))


def counts_at(matches: ClassMatches, threshold: float) -> dict[str, float | None]:
    """Counts and rates at IoU 0.5 for the detections that score at least `threshold`."""
    keep = matches.scores >= threshold
    tp, fp = int(matches.tp[0, keep].sum()), int(matches.fp[0, keep].sum())
    return {
        "threshold": threshold,
        "found": tp,
        "missed": matches.num_gt - tp,
        "false_alarms": fp,
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, matches.num_gt),
        "f1": ratio(2 * tp, tp + fp + matches.num_gt) if matches.num_gt else None,
    }


def ap50(matches: ClassMatches) -> float | None:
    """COCO's AP at IoU 0.5: the mean interpolated precision at 101 recalls."""
    return _coco_ap(matches.tp[0, matches.in_ap], matches.fp[0, matches.in_ap], matches.num_gt)


def ap(matches: ClassMatches) -> float | None:
    """COCO's AP, averaged over all IoU thresholds."""
    rows = zip(matches.tp[:, matches.in_ap], matches.fp[:, matches.in_ap], strict=True)
    return mean(_coco_ap(tp, fp, matches.num_gt) for tp, fp in rows)


def ap50_area(matches: ClassMatches) -> float | None:
    """The exact area under the precision envelope at IoU 0.5, as Pascal VOC (2010 on) and the SSD paper define AP."""
    _, precision = _precision_envelope(matches.tp[0, matches.in_ap], matches.fp[0, matches.in_ap])
    return ratio(float(precision.sum()), matches.num_gt)


def map50_interval(matches: Sequence[ClassMatches], num_photos: int, resamples: int = 1000) -> list[float] | None:
    """A seeded 95% bootstrap interval. Whole photos are resampled, as the objects in one are not independent."""
    return bootstrap_interval(lambda weights: weighted_map(matches, weights, 1), num_photos, resamples)


def bootstrap_interval(
    statistic: Callable[[np.ndarray], float | None], num_photos: int, resamples: int = 1000
) -> list[float] | None:
    """The 95% percentile interval of a function of [num_photos] weights: how often a seeded redraw holds each photo."""
    if num_photos < 2:
        return None
    rng = np.random.default_rng(0)
    draws = (np.bincount(rng.integers(num_photos, size=num_photos), minlength=num_photos) for _ in range(resamples))
    values = [value for value in map(statistic, draws) if value is not None]
    return np.percentile(values, [2.5, 97.5]).tolist() if values else None


def weighted_map(matches: Sequence[ClassMatches], photo_weights: np.ndarray, num_ious: int | None) -> float | None:
    """The mean AP over classes and the first `num_ious` IoU thresholds, with each photo counted so many times."""
    values = []
    for one in matches:
        weights, num_gt = photo_weights[one.photo_indices] * one.in_ap, int(photo_weights[one.gt_photo_indices].sum())
        values += [
            _coco_ap(tp * weights, fp * weights, num_gt) for tp, fp in zip(one.tp[:num_ious], one.fp, strict=False)
        ]
    return mean(values)


def wilson_interval(count: int, total: int) -> list[float] | None:
    """Wilson's 95% score interval of a share, which holds for few cases and at 0 and 1 too."""
    if not total:
        return None
    z = NormalDist().inv_cdf(0.975)
    centre, radius = count + z**2 / 2, z * (count * (total - count) / total + z**2 / 4) ** 0.5
    return [min(max((centre + sign * radius) / (total + z**2), 0.0), 1.0) for sign in (-1, 1)]


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return ratio(sum(defined), len(defined))


def ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def _coco_ap(tp: np.ndarray, fp: np.ndarray, num_gt: int) -> float | None:
    if not num_gt:
        return None
    tp_sum, precision = _precision_envelope(tp, fp)
    return float(np.append(precision, 0)[np.searchsorted(tp_sum / num_gt, COCO_RECALLS)].mean())


def _precision_envelope(tp: np.ndarray, fp: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each true positive: their running total, and the interpolated precision. Inputs [D] are flags or counts."""
    indices = np.flatnonzero(tp)
    tp_sum = np.cumsum(tp[indices])
    precision = tp_sum / (tp_sum + np.cumsum(fp)[indices])
    return tp_sum, np.maximum.accumulate(precision[::-1])[::-1]
