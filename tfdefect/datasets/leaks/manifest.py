"""A record of which photos and labels a run used. It holds no absolute path, so the data set may move."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from tfdefect.datasets.leaks.fingerprints import find_matches, fingerprint
from tfdefect.records import Dataset, Photo
from tfdefect.threads import map_with_progress

_MIN_SIMILARITY = 0.99  # correlation of thumbnails


def describe_splits(dataset: Dataset) -> dict[str, Any]:
    """As JSON: the class names, each split's photos with digests of their bytes and labels, and the copies left out."""
    prefixed = len({photo.source for photos in dataset.splits.values() for photo in photos}) > 1

    def name(photo: Photo) -> str:
        return f"{photo.source}/{photo.name}" if prefixed else photo.name

    def entry(photo: Photo) -> dict[str, str]:
        objects, (digest, thumbnail, _) = photo.annotations, fingerprint(photo.path)
        labels = hashlib.sha256(objects.boxes.tobytes() + objects.labels.tobytes() + objects.ignore.tobytes())
        encoded = base64.b64encode(thumbnail).decode()
        return {"name": name(photo), "photo": digest, "labels": labels.hexdigest()[:24], "thumbnail": encoded}

    return {
        "classes": list(dataset.classes),
        "splits": {split: [entry(photo) for photo in photos] for split, photos in dataset.splits.items()},
        "left_out": [{"name": name(photo), "copy_of": name(other)} for photo, other in dataset.left_out],
    }


def trained_on(description: Mapping[str, Any], photos: Sequence[Photo]) -> list[Photo]:
    """Those of `photos` that the run of `describe_splits` trained on: renamed, flipped, rescaled or re-encoded too.

    The training photos need not be available, so all but identical files are judged by their thumbnails.
    """
    splits = description["splits"]
    paths = [photo.path for photo in photos]
    fingerprints = map_with_progress(fingerprint, paths, "Comparing with the training photos")
    thumbnails = [base64.b64decode(entry["thumbnail"]) for entry in splits["train"]]
    queries = [item.thumbnail for item in fingerprints]
    similar = {match.query for match in find_matches(queries, thumbnails, _MIN_SIMILARITY)}
    trained = {entry["photo"] for entry in splits["train"]}
    # The run's own held-out photos were already compared with its training photos, pixel by pixel.
    held_out = {entry["photo"] for split, entries in splits.items() if split != "train" for entry in entries}
    return [
        photo
        for index, (photo, (digest, _, blank)) in enumerate(zip(photos, fingerprints, strict=True))
        if (digest in trained and not blank) or (index in similar and digest not in held_out)
    ]
