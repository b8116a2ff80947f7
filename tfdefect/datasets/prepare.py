"""A data set made ready for training: checked, split, and free of leaks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tfdefect.datasets.loading import DataPaths, load_dataset, with_unique_ids
from tfdefect.datasets.manifest import describe_splits, trained_on
from tfdefect.records import Dataset

__all__ = ["describe_splits", "prepare_for_training", "trained_on"]


def prepare_for_training(
    paths: DataPaths,
    *,
    val_fraction: float = 0.2,
    seed: int = 0,
    group_by: str | None = None,
    folds: int = 0,
    fold: int = 0,
    format: str | None = None,
) -> Dataset:
    """A checked data set that has `train` and `val` splits."""
    dataset = load_dataset(paths, format)
    if {"train", "val"} <= set(dataset.splits) and not folds:
        return dataset
    pool = with_unique_ids([photo for name, photos in dataset.splits.items() if name != "test" for photo in photos])
    rank = np.random.default_rng(seed).permutation(len(pool))
    held = rank % folds == fold if folds else rank < max(1, val_fraction * len(pool))
    made = {name: tuple(pool[i] for i in np.flatnonzero(held == (name == "val"))) for name in ("train", "val")}
    return replace(dataset, splits=made | {name: photos for name, photos in dataset.splits.items() if name == "test"})
