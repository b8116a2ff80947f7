"""The labelled photos on which trained models are scored, compared or calibrated."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfdefect.datasets import load_dataset
from tfdefect.datasets.leaks.manifest import SplitRecord, split_as_recorded, splits_of_model, trained_on
from tfdefect.datasets.loading import DataPaths
from tfdefect.errors import UserError
from tfdefect.files import as_paths
from tfdefect.records import Dataset, Photo, with_unique_ids
from tfdefect.run_folder import RunFolder, run_of
from tfdefect.storage.downloads import local_data
from tfdefect.training.run_record import data_of_run

log = logging.getLogger(__name__)


def load_labelled(data: DataPaths, layout: Mapping[str, Any]) -> Dataset:
    """`load_dataset`, where a run folder stands for the photos that it held out, with today's labels."""
    log.info("Reading the labels.")
    paths = as_paths([*map(local_data, as_paths(data))])
    runs = [run for path in paths if (run := RunFolder(Path(path))).record.is_file()]
    if not runs:
        return load_dataset(paths, **layout)
    if len(paths) > 1:
        raise UserError(f"{runs[0].path} is a run, which stands for its validation photos. Give it as the only --data.")
    paths, own_layout = data_of_run(runs[0], "Give its place with --data.")
    dataset = load_dataset(paths, **own_layout)
    record = splits_of_model(runs[0].path)
    if not record or not (splits := recorded_splits(dataset, record)).get("val"):
        raise UserError(f"{', '.join(paths)} no longer holds all the validation photos of {runs[0].path}.")
    return replace(dataset, splits=splits)


def recorded_splits(dataset: Dataset, record: SplitRecord) -> dict[str, tuple[Photo, ...]]:
    """Those of a run's val and test splits whose photos are all in the data set."""
    photos = [photo for name in sorted(dataset.splits, key="train".__eq__) for photo in dataset.splits[name]]
    found = {split: split_as_recorded(record, split, photos) for split in record["splits"] if split != "train"}
    return {split: with_unique_ids(part) for split, part in found.items() if part}


def unseen_photos(photos: Sequence[Photo], models: Mapping[str, Path | None]) -> tuple[list[Photo], list[str]]:
    """Those that none of the named models trained on, and sentences on what was left out or cannot be known."""
    notes, seen = [], set[Photo]()
    for name, source in models.items():
        if (record := splits_of_model(source)) and (own := trained_on(record, photos)):
            notes.append(f"{name} trained on {len(own)} of the {len(photos)} photos or on copies, which are left out.")
            seen.update(own)
        if not (source and run_of(source)):
            notes.append(f"{name} does not list its training photos, so they could be among these. A run folder does.")
    if len(seen) == len(photos):
        raise UserError(f"All {len(photos)} photos were trained on. Give new ones, or a run folder as --data.")
    return [photo for photo in photos if photo not in seen], notes
