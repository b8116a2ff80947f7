"""The checks that `data check` reports and that training runs first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tfdefect.datasets.boxes import WrongSize
from tfdefect.datasets.leaks.copies import Overlap, find_overlaps
from tfdefect.datasets.leaks.fingerprints import fingerprint
from tfdefect.datasets.loading import DataPaths, index_dataset
from tfdefect.datasets.problems import UNREADABLE_PHOTOS, Problems
from tfdefect.datasets.statistics import class_counts
from tfdefect.errors import UserError
from tfdefect.records import Dataset, Photo
from tfdefect.threads import map_with_progress


def verify_dataset(
    paths: DataPaths, format: str | None = None, wrong_size: WrongSize | None = None
) -> tuple[Dataset, Problems]:
    """Index a data set and decode every photo once. The result holds the photos that are whole."""
    dataset, problems = index_dataset(paths, format, wrong_size)

    def damage(photo: Photo) -> UserError | None:
        try:
            fingerprint(photo.path)
        except UserError as error:
            return error
        return None

    splits = {}
    for split, photos in dataset.splits.items():
        errors = map_with_progress(damage, photos, f"Checking {split} photos")
        for error in filter(None, errors):
            problems.error(UNREADABLE_PHOTOS, str(error))
        if whole := tuple(photo for photo, error in zip(photos, errors, strict=True) if error is None):
            splits[split] = whole
    return replace(dataset, splits=splits), problems


def check_dataset(paths: DataPaths, format: str | None = None) -> tuple[Dataset, Problems]:
    """A data set with the splits that it came with, and all its problems."""
    dataset, problems = verify_dataset(paths, format)
    splits = dataset.splits
    find_leaks(
        splits.get("train", ()) + splits.get("all", ()), splits.get("val", ()) + splits.get("test", ()), problems
    )
    check_test_split(dataset, problems)
    check_classes(dataset, problems)
    return dataset, problems


def find_leaks(training: Sequence[Photo], held_out: Sequence[Photo], problems: Problems) -> list[Overlap]:
    """The training photos that are confirmed copies of held-out ones. Those and mere look-alikes are reported."""
    overlaps = find_overlaps(training, held_out) if training and held_out else []
    for photo, other, is_copy in overlaps:
        if is_copy:
            problems.warn("Copies of val or test photos, left out of training", f"{photo.path} copies {other.path}")
        else:
            problems.warn(
                "Training photos that resemble a val or test photo but are no copy, kept",
                f"{photo.path} resembles {other.path}",
            )
    leaks = [overlap for overlap in overlaps if overlap.is_copy]
    if leaks and len(leaks) == len(training):
        advice = "every training photo is a copy of a val or test photo; give one split alone to have it split anew"
        problems.error("Nothing to learn or to score", advice)
    return leaks


def check_test_split(dataset: Dataset, problems: Problems) -> None:
    """Validation chooses weights and thresholds, so a test photo that is in it too is not quite unseen."""
    if "val" in dataset.splits and "test" in dataset.splits:
        for photo, other, is_copy in find_overlaps(dataset.splits["test"], dataset.splits["val"]):
            if is_copy:
                problems.warn("Test photos that copy a val photo, kept", f"{photo.path} copies {other.path}")


def check_classes(dataset: Dataset, problems: Problems) -> None:
    spellings = defaultdict(list)
    for name in dataset.classes:
        spellings["".join(filter(str.isalnum, name.casefold()))].append(name)
    for names in spellings.values():
        if len(names) > 1:
            problems.warn(
                "Class names that differ only in case or punctuation, kept apart", " and ".join(map(repr, names))
            )

    counts = {split: class_counts(photos, len(dataset.classes)) for split, photos in dataset.splits.items()}
    for split in ("train", "val") if {"train", "val"} <= counts.keys() else ():
        for label, name in enumerate(dataset.classes):
            if not counts[split][label] and any(count[label] for count in counts.values()):
                problems.warn(f"Classes without a box in {split}", name)
    if counts and not any(count.any() for count in counts.values()):
        problems.error("Nothing to learn or to score", "no photo has a box")
