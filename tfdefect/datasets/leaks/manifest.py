"""A record of which photos and labels a run used. It holds no absolute path, so the data set may move."""

import base64
import hashlib
import json
import os
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tfdefect.datasets.leaks.fingerprints import find_matches, fingerprint
from tfdefect.errors import UserError
from tfdefect.parsing import read_json
from tfdefect.records import Dataset, Photo
from tfdefect.run_folder import run_of
from tfdefect.storage.downloads import local_model
from tfdefect.threads import map_with_progress

_MIN_SIMILARITY = 0.99  # correlation of thumbnails

SplitRecord = Mapping[str, Any]  # as `describe_splits` gives it


def describe_splits(dataset: Dataset, earlier: SplitRecord | None = None) -> dict[str, Any]:
    """As JSON: the class names, each split's photos with digests of their bytes and labels, and the copies left out.

    What else the `earlier` run trained on, from which this one has its weights, is listed under `trained_before`.
    """
    prefixed = len({photo.source for photos in dataset.splits.values() for photo in photos}) > 1

    def name(photo: Photo) -> str:
        return f"{photo.source}/{photo.name}" if prefixed else photo.name

    def entry(photo: Photo) -> dict[str, str]:
        objects, (digest, thumbnail, _) = photo.annotations, fingerprint(photo.path)
        labels = hashlib.sha256(objects.boxes.tobytes() + objects.labels.tobytes() + objects.ignore.tobytes())
        encoded = base64.b64encode(thumbnail).decode()
        return {"name": name(photo), "photo": digest, "labels": labels.hexdigest()[:24], "thumbnail": encoded}

    splits = {split: [entry(photo) for photo in photos] for split, photos in dataset.splits.items()}
    own = {one["photo"] for one in splits.get("train", ())}
    inherited = [one for one in _training_entries(earlier) if one["photo"] not in own] if earlier else []
    return {
        "classes": list(dataset.classes),
        "splits": splits,
        "left_out": [{"name": name(photo), "copy_of": name(other)} for photo, other in dataset.left_out],
    } | ({"trained_before": inherited} if inherited else {})


def splits_of_model(model: str | os.PathLike[str] | None) -> SplitRecord | None:
    """That of a run or a saved detector. Exports and the starter have none."""
    model = model and local_model(model)
    if model and (run := run_of(model)):
        record = read_json(run.splits)
        try:
            for entry in (*_training_entries(record), *record["splits"]["val"]):
                _ = entry["name"], entry["photo"], base64.b64decode(entry["thumbnail"])
        except KeyError, TypeError, ValueError:
            raise UserError(f"{run.splits}: damaged") from None
        return record
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):  # what is wrong is for `load` to say
        if model and Path(model).suffix == ".keras":
            return json.loads(json.loads(zipfile.Path(model, "config.json").read_bytes())["config"]["splits"])
    return None


def in_split(record: SplitRecord, split: str, photos: Sequence[Photo]) -> list[Photo]:
    """Those of `photos` that were in one of the record's splits, with this file name and content."""
    wanted = {(Path(entry["name"]).name, entry["photo"]) for entry in record["splits"].get(split, ())}
    names = {name for name, _ in wanted}
    named = ((Path(photo.name).name, photo) for photo in photos)
    return [photo for name, photo in named if name in names and (name, fingerprint(photo.path).digest) in wanted]


def split_as_recorded(record: SplitRecord, split: str, photos: Sequence[Photo]) -> list[Photo] | None:
    """One of `photos` for each in a split, the first of any copies; None if some are missing."""
    lacking = Counter((Path(entry["name"]).name, entry["photo"]) for entry in record["splits"][split])
    chosen = []
    for photo in in_split(record, split, photos):
        if lacking[key := (Path(photo.name).name, fingerprint(photo.path).digest)]:
            lacking[key] -= 1
            chosen.append(photo)
    return None if lacking.total() else chosen


def known_sides(record: SplitRecord, photos: Sequence[Photo]) -> dict[Photo, bool]:
    """True for those that validated; False for those that were trained on."""
    sides = dict.fromkeys(in_split(record, "train", photos), False) | dict.fromkeys(
        in_split(record, "val", photos), True
    )
    return sides | dict.fromkeys(trained_on(record, photos), False)


def trained_on(description: SplitRecord, photos: Sequence[Photo]) -> list[Photo]:
    """Those of `photos` that the run of `describe_splits` trained on: renamed, flipped, rescaled or re-encoded too.

    The training photos need not be available, so all but identical files are judged by their thumbnails.
    """
    splits, training = description["splits"], _training_entries(description)
    paths = [photo.path for photo in photos]
    fingerprints = map_with_progress(fingerprint, paths, "Comparing with the training photos")
    thumbnails = [base64.b64decode(entry["thumbnail"]) for entry in training]
    queries = [item.thumbnail for item in fingerprints]
    similar = {match.query for match in find_matches(queries, thumbnails, _MIN_SIMILARITY)}
    trained = {entry["photo"] for entry in training}
    # The run's own held-out photos were already compared with its training photos, pixel by pixel.
    held_out = {entry["photo"] for split, entries in splits.items() if split != "train" for entry in entries}
    return [
        photo
        for index, (photo, (digest, _, blank)) in enumerate(zip(photos, fingerprints, strict=True))
        if (digest in trained and not blank) or (index in similar and digest not in held_out)
    ]


def _training_entries(record: SplitRecord) -> list[dict[str, str]]:
    return [*record["splits"]["train"], *record.get("trained_before", ())]
