"""The checks that `data check` reports and that training runs first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfdefect.datasets.leaks.copies import SimilarPair, find_similar
from tfdefect.datasets.leaks.fingerprints import fingerprint
from tfdefect.datasets.loading import DataPaths, index_dataset
from tfdefect.datasets.problems import NOTHING_TO_LEARN, UNREADABLE_PHOTOS, Problems
from tfdefect.datasets.statistics import class_counts
from tfdefect.errors import UserError
from tfdefect.records import Dataset, Photo
from tfdefect.threads import map_with_progress


def verify_dataset(paths: DataPaths, **options: Any) -> tuple[Dataset, Problems]:
    """Index a data set and decode every photo once. The result holds only the intact photos."""
    dataset, problems = index_dataset(paths, **options)

    def decode_error(photo: Photo) -> UserError | None:
        try:
            fingerprint(photo.path)
        except UserError as error:
            return error
        return None

    splits = {}
    for split, photos in dataset.splits.items():
        errors = map_with_progress(decode_error, photos, f"Checking {split} photos")
        for error in filter(None, errors):
            problems.error(UNREADABLE_PHOTOS, str(error))
        if intact := tuple(photo for photo, error in zip(photos, errors, strict=True) if error is None):
            splits[split] = intact
    return replace(dataset, splits=splits), problems


def check_dataset(paths: DataPaths, **layout: Any) -> tuple[Dataset, Problems]:
    """A data set with the splits that it came with, and all its problems."""
    dataset, problems = verify_dataset(paths, **layout)
    train, unsplit, val, test = (dataset.splits.get(name, ()) for name in ("train", "all", "val", "test"))
    find_leaks(train + unsplit, val + test, problems)
    check_splits(dataset, problems)
    return dataset, problems


def find_leaks(training: Sequence[Photo], held_out: Sequence[Photo], problems: Problems) -> list[SimilarPair]:
    """The training photos that are confirmed copies of held-out ones. Look-alikes are only reported."""
    pairs = find_similar(training, held_out) if training and held_out else []
    for photo, other, is_copy in pairs:
        if is_copy:
            kind, verb = "Copies of val or test photos, left out of training", "copies"
        else:
            kind, verb = "Training photos that resemble a val or test photo but are no copy, kept", "resembles"
        problems.warn(kind, f"{photo.path} {verb} {other.path}", photo.path, other.path)
    leaks = [pair for pair in pairs if pair.is_copy]
    if leaks and len(leaks) == len(training):
        advice = "every training photo is a copy of a val or test photo; give one split alone to have it split anew"
        problems.error(NOTHING_TO_LEARN, advice)
    return leaks


def check_splits(dataset: Dataset, problems: Problems) -> None:
    """Report test photos that are also in val, near-identical class names, and classes that a split lacks."""
    # Validation chooses weights and thresholds, so a test photo that is in it too is not unseen.
    if "val" in dataset.splits and "test" in dataset.splits:
        for photo, other, is_copy in find_similar(dataset.splits["test"], dataset.splits["val"]):
            if is_copy:
                detail = f"{photo.path} copies {other.path}"
                problems.warn("Test photos that copy a val photo, kept", detail, photo.path, other.path)

    spellings = defaultdict(list)
    for name in dataset.classes:
        spellings["".join(filter(str.isalnum, name.casefold()))].append(name)
    for names in spellings.values():
        if len(names) > 1:
            kind = "Class names that differ only in case or punctuation, kept apart"
            problems.warn(kind, " and ".join(map(repr, names)))

    counts = {split: class_counts(photos, len(dataset.classes)) for split, photos in dataset.splits.items()}
    if "train" in counts and "val" in counts:
        for split in ("train", "val"):
            for label, name in enumerate(dataset.classes):
                if not counts[split][label] and any(count[label] for count in counts.values()):
                    problems.warn(f"Classes without a box in {split}", name)
    if counts and not any(count.any() for count in counts.values()):
        problems.error(NOTHING_TO_LEARN, "no photo has a box")
