"""The tables of `data check`."""

import numpy as np

from tfdefect.datasets.statistics import MIN_BOX_SIZE, BoxStats, class_counts, target_labels
from tfdefect.records import Dataset


def split_table(dataset: Dataset) -> list[list[str]]:
    """Photos and boxes by split, as rows of text under a row of headings."""
    rows = [["split", "photos", "background", "boxes", "ignored"]]
    for split, photos in dataset.splits.items():
        boxes = len(target_labels(photos))
        ignored = sum(len(photo.annotations) for photo in photos) - boxes
        counts = len(photos), sum(not len(photo.annotations) for photo in photos), boxes, ignored
        rows.append([split, *(f"{count:,}" for count in counts)])
    return rows


def class_table(dataset: Dataset, stats: BoxStats | None) -> list[list[str]]:
    """Each class's boxes by split, and their size and anchor coverage, as rows of text under a row of headings."""
    columns = {"class": list(dataset.classes)}
    for split, photos in dataset.splits.items():
        columns[split] = [f"{count:,}" for count in class_counts(photos, len(dataset.classes))]
    if stats:
        masks = [stats.labels == label for label in range(len(dataset.classes))]
        for heading, sizes in (("median px", stats.photo_sizes), ("in the input", stats.input_sizes)):
            columns[heading] = [
                "{:.0f}×{:.0f}".format(*np.median(sizes[mask], axis=0)) if mask.any() else "–" for mask in masks
            ]
        small = f"under {MIN_BOX_SIZE} px"
        for heading, flags in ((small, stats.too_small), ("anchor coverage", stats.covered)):
            columns[heading] = [f"{flags[mask].mean():.1%}" if mask.any() else "–" for mask in masks]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]
