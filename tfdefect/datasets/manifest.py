"""A record of which photos and labels a run used. It holds no absolute path, so the data set may move."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfdefect.records import Dataset, Photo


def describe_splits(dataset: Dataset) -> dict[str, Any]:
    """JSON-able: the classes, and each split's photos with their names and the digests of their content."""
    splits = {name: [_describe(photo) for photo in photos] for name, photos in dataset.splits.items()}
    return {"classes": list(dataset.classes), "splits": splits}


def trained_on(description: Mapping[str, Any], photos: Sequence[Photo]) -> list[Photo]:
    """Those of `photos` that were in the training split of `describe_splits`' result, under whatever name."""
    known = {entry["photo"] for entry in description["splits"]["train"]}
    return [photo for photo in photos if _digest(photo.path) in known]


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24]


def _describe(photo: Photo) -> dict[str, Any]:
    objects = photo.annotations
    labels = hashlib.sha256(objects.boxes.tobytes() + objects.labels.tobytes() + objects.ignore.tobytes())
    return {"name": photo.name, "photo": _digest(photo.path), "labels": labels.hexdigest()[:24]}
