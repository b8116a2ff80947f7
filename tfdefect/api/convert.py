"""`data convert`: write a data set, photos included, in another label format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from tfdefect.datasets.checks import verify_dataset
from tfdefect.datasets.formats import WRITERS
from tfdefect.datasets.loading import DataPaths, index_dataset
from tfdefect.datasets.problems import UNREADABLE_PHOTOS
from tfdefect.files import MAX_NAME_BYTES, fit_name
from tfdefect.media.photos import PHOTO_SUFFIXES, copy_upright
from tfdefect.records import Dataset, Photo
from tfdefect.storage.mirror import new_folder_at
from tfdefect.threads import map_with_progress
from tfdefect.urls import Location


def convert_dataset(paths: DataPaths, to: str, out: Location, **options: Any) -> Dataset:
    """Write the data set to the new or empty folder `out`, and return it. A failure leaves no partial output."""
    with new_folder_at(out) as folder:
        return _convert(paths, to, folder, out, options)


def _convert(paths: DataPaths, to: str, folder: Path, out: Location, options: dict[str, Any]) -> Dataset:
    dataset, problems = verify_dataset(paths, **options)
    has_photos = bool(dataset.splits)
    damaged = any(problem.kind == UNREADABLE_PHOTOS for problem in problems)
    if not has_photos and not damaged:  # many tools export labels alone
        labels_only, label_problems = index_dataset(paths, labels_only=True, **options)
        if labels_only.splits:
            dataset, problems = labels_only, label_problems
            problems.warn("No photo was found, so only labels are written, at the sizes that they state", str(out))
    splits = {}
    for split, photos in dataset.splits.items():
        kept = []
        for photo in photos:
            if to == "yolo" and photo.annotations.ignore.any():
                kind = "Photos with crowds or difficult objects, which YOLO cannot mark, left out"
                problems.warn(kind, str(photo.path))
            else:
                kept.append(photo)
        if kept:
            splits[split] = tuple(_with_unique_names(kept))
    problems.raise_or_log()

    dataset = replace(dataset, splits=splits)
    for split, photo_folder in WRITERS[to](folder, dataset).items():
        if has_photos:
            _write_photos(dataset.splits[split], photo_folder)
    return dataset


def _with_unique_names(photos: Sequence[Photo]) -> Iterator[Photo]:
    """Rename photos to portable file names whose stems differ even ignoring case, as per-photo label files need."""
    taken: dict[str, int] = {}
    for photo in photos:
        name = PurePosixPath(re.sub(r'[\x00-\x1f<>:"|?*]', "_", photo.name.replace("\\", "/")))
        stem, suffix = (name.stem, name.suffix) if name.suffix.lower() in PHOTO_SUFFIXES else (name.name, ".jpg")
        stem = fit_name(stem.lstrip(".") or "photo", MAX_NAME_BYTES - 15)  # with room for a number and a suffix
        while stem.lower() in taken:
            taken[stem.lower()] += 1
            stem = f"{stem}-{taken[stem.lower()]}"
        taken[stem.lower()] = 1
        yield replace(photo, name=stem + suffix)


def _write_photos(photos: Sequence[Photo], folder: Path) -> None:
    map_with_progress(lambda photo: copy_upright(photo.path, folder / photo.name), photos, "Writing photos")
