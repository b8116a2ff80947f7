"""Labelled photos: reading, checking, splitting and writing them. Nothing here imports TensorFlow."""

from tfdefect.datasets.loading import load_dataset, select_split

__all__ = ["load_dataset", "select_split"]
