"""A data set prepared for training: checked, split, and free of leaks."""

import itertools
import logging
from dataclasses import replace

from tfdefect.config.sections import DataSettings
from tfdefect.datasets.checks import check_splits, find_leaks, verify_dataset
from tfdefect.datasets.leaks.manifest import SplitRecord, known_sides
from tfdefect.datasets.loading import DataPaths
from tfdefect.datasets.problems import NOTHING_TO_LEARN
from tfdefect.datasets.splits import group_keys, hold_out, stratified_folds
from tfdefect.datasets.statistics import target_labels
from tfdefect.errors import UserError
from tfdefect.records import Dataset, Photo, with_unique_ids

log = logging.getLogger(__name__)

Photos = tuple[Photo, ...]


def prepare_for_training(
    paths: DataPaths,
    settings: DataSettings = DataSettings(),  # noqa: B008 (frozen)
    earlier: SplitRecord | None = None,
) -> Dataset:
    """A checked data set with `train` and `val`, and `test` if it has one. Errors raise; warnings are logged.

    Without a validation split, about `val_fraction` of the photos become one. With `folds`, all but the test photos are
    pooled and fold number `fold` validates. `group_by` is explained at `splits.group_keys`. Photos keep the side that
    they had in the `earlier` run, which this one resumes or starts from; what that one trained on never validates.
    """
    seed, group_by, folds = settings.split_seed, settings.group_by, settings.folds
    dataset, problems = verify_dataset(paths, **settings.layout)
    problems.raise_errors()
    train, pool, val, test = _initial_splits(dataset.splits, pool_all=bool(folds))
    known = known_sides(earlier, pool + val) if earlier else {}
    if seen := tuple(photo for photo in val if known.get(photo) is False):
        train, val = train + seen, tuple(photo for photo in val if known.get(photo) is not False)
        for photo in seen:
            problems.warn("Validation photos that the starting model trained on, moved to training", str(photo.path))

    leaks = find_leaks(train + pool, val + test, problems)
    copies = {leak.photo for leak in leaks}
    train, pool = (tuple(photo for photo in photos if photo not in copies) for photos in (train, pool))
    problems.raise_errors()
    if pool:
        if folds:
            is_val = stratified_folds(pool, folds, seed, group_by) == settings.fold
            is_val &= [known.get(photo) is not False for photo in pool]
        else:
            is_val = hold_out(pool, (train, val), settings, known)
        log.info("Held out %d of %d photos for validation (seed %d).", is_val.sum(), len(pool), seed)
        train, val = train + tuple(itertools.compress(pool, ~is_val)), val + tuple(itertools.compress(pool, is_val))
    if not val:
        raise UserError("the starting model trained on every photo that could validate. Add some that it has not seen")
    if group_by and not seen:
        train_keys, val_keys = (set(group_keys(photos, group_by, strict=not pool)) for photos in (train, val))
        if shared := train_keys & val_keys:
            raise UserError(
                f"the data set's own train and val splits share {len(shared)} group(s), such as {min(shared)[1]!r}. "
                "Set data.folds to split it anew, or leave data.group_by unset"
            )

    parts = {"train": train, "val": val, "test": test}
    splits = {name: with_unique_ids(photos) for name, photos in parts.items() if photos}
    dataset = replace(dataset, splits=splits, left_out=tuple((leak.photo, leak.other) for leak in leaks))
    check_splits(dataset, problems)
    if not problems.has_errors and not len(target_labels(splits["train"])):
        problems.error(NOTHING_TO_LEARN, "no training photo has a box")
    problems.raise_or_log()
    return dataset


def _initial_splits(splits: dict[str, Photos], *, pool_all: bool) -> tuple[Photos, Photos, Photos, Photos]:
    """(train, pool, val, test), where the pool is still to be divided between train and val."""
    if len(splits) == 1:
        return (), next(iter(splits.values())), (), ()
    train, unsplit, val, test = (splits.get(name, ()) for name in ("train", "all", "val", "test"))
    if pool_all or not val or not train + unsplit:
        return (), train + unsplit + val, (), test
    # Beside a data set with both splits, one without any is split too, so that validation covers it.
    return (train, unsplit, val, test) if train else (unsplit, (), val, test)
