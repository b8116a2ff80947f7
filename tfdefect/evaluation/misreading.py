"""A results file can be valid and still mean something else. Its boxes then fit the labels far better read that way."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tfdefect.ops.arrays import pairwise_iou
from tfdefect.records import Photo

MAX_PHOTOS = 500  # that are compared


def rows_by_photo(scores: np.ndarray, photo_indices: np.ndarray, num_photos: int) -> list[np.ndarray]:
    """The rows of each photo, best first. Those with the index -1 are left out."""
    order = np.lexsort((-scores, photo_indices))
    return np.split(order, np.searchsorted(photo_indices[order], np.arange(num_photos)))[1:]


def likelier_reading(
    photos: Sequence[Photo],
    readings: Mapping[str, tuple[np.ndarray, np.ndarray]],
    scores: np.ndarray,
    keys: Sequence[int | str | None],
    labels: np.ndarray,
    class_names: Sequence[str],
    category_ids: Sequence[int],
) -> str:
    """In words, a way to read N results that fits over twice as well as the usual one; else "".

    `readings` gives [N] photo indices and [N,4] boxes by their descriptions, of which "" is the usual one. `keys` are
    the results' category ids or names, and [N] `labels` what those usually mean, or -1.
    """
    distinct, first_rows, key_indices = np.unique(np.array(list(map(repr, keys)), str), True, True)
    usual = labels[first_rows]
    fits = {
        words: _fit(photos, indices, boxes, scores, key_indices, (len(distinct), len(class_names)))
        for words, (indices, boxes) in readings.items()
    }
    totals = {words: fit[usual >= 0, usual[usual >= 0]].sum() for words, fit in fits.items()}
    to_beat = 2 * totals[""] + 1
    if totals[best := max(totals, key=totals.__getitem__)] > to_beat:
        return best
    best = max(fits, key=lambda words: fits[words].max(axis=0, initial=0).sum())
    if fits[best].max(axis=0, initial=0).sum() <= to_beat or not all(isinstance(key, int) for key in keys):
        return ""
    from scipy.optimize import linear_sum_assignment  # slow to import

    pairs = [pair for pair in zip(*linear_sum_assignment(fits[best], True), strict=True) if fits[best][pair] > 0]
    # A weak model may take everything for one class, which is no fault of the ids.
    if sum(fits[best][pair] for pair in pairs) <= to_beat or (len(pairs) < 2 and totals[""] and usual.min() >= 0):
        return ""
    meant = {int(distinct[row]): label for row, label in pairs}
    if len(shifts := {number - category_ids[label] for number, label in meant.items()}) == 1:
        first = min(category_ids)
        cause = f"the results count classes from {first + shifts.pop()}, and the labels from {first}"
    else:
        cause = "category_id " + ", ".join(
            f"{number} is {class_names[label]}" for number, label in sorted(meant.items())
        )
    return " and ".join(filter(None, (best, cause)))


def _fit(
    photos: Sequence[Photo],
    photo_indices: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    keys: np.ndarray,
    shape: tuple[int, int],
) -> np.ndarray:
    """[keys, classes]: the sum, over a class's objects, of the best score with which results of a key find each."""
    fit, step = np.zeros(shape), math.ceil(len(photos) / MAX_PHOTOS)
    for photo, rows in zip(photos[::step], rows_by_photo(scores, photo_indices, len(photos))[::step], strict=True):
        objects, found = np.nonzero(pairwise_iou(np, photo.annotations.boxes, boxes[rows]) >= 0.5)
        best = np.unique(objects * shape[0] + keys[rows[found]], return_index=True)[1]  # rows come best first
        hits = rows[found[best]]
        np.add.at(fit, (keys[hits], photo.annotations.labels[objects[best]]), scores[hits])
    return fit
