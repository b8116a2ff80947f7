"""Seeded splits that keep related photos together: a validation split that is stable, and stratified folds."""

import hashlib
import re
from collections.abc import Mapping, Sequence

import numpy as np

from tfdefect.config.sections import DataSettings
from tfdefect.datasets.leaks.copies import origin_in_name, related_pairs
from tfdefect.datasets.leaks.fingerprints import fingerprint
from tfdefect.errors import UserError
from tfdefect.records import Photo

MAX_EXCESS = 2  # times `val_fraction`, which chance may give a few photos or groups


def stratified_folds(photos: Sequence[Photo], folds: int, seed: int, group_by: str | None) -> np.ndarray:
    """Each photo's fold [N]. Each gets an equal share of the photos, of each class and source."""
    groups = _connected_groups(photos, group_keys(photos, group_by) if group_by else ())
    _require_groups(groups, folds, group_by)
    return _stratify(photos, groups, folds, seed)


def hold_out(
    pool: Sequence[Photo],
    existing: tuple[Sequence[Photo], Sequence[Photo]],
    settings: DataSettings,
    known: Mapping[Photo, bool],
) -> np.ndarray:
    """[N] bool: which of the photos that are added to `existing` train and val splits validate.

    Each group's side follows from a hash of its own, so it stays as the set grows. Related photos follow those that
    are `known` to validate or not, and those of the existing splits; in a conflict they train.
    """
    (train, val), group_by = existing, settings.group_by
    keys = group_keys(train, group_by, strict=False) + group_keys(pool, group_by) if group_by else []
    photos = [*train, *pool]
    groups = _connected_groups(photos, keys)
    if not val:
        _require_groups(groups, 2, group_by)
    sides = [False] * len(train) + [known.get(photo) for photo in pool]
    val_keys = set(group_keys(val, group_by, strict=False)) if group_by else set()
    must_train, must_validate = np.zeros((2, groups.max() + 1), bool)
    must_train[groups[[side is False for side in sides]]] = True
    must_validate[groups[[bool(side or (keys and keys[row] in val_keys)) for row, side in enumerate(sides)]]] = True

    draws = _draws(photos, groups, keys, settings.split_seed)
    free = [group for group in np.argsort(draws, kind="stable") if not (must_train[group] or must_validate[group])]
    is_val, sizes = must_validate & ~must_train, np.bincount(groups)
    drawn = np.array([group for group in free if draws[group] < settings.val_fraction], int)
    is_val[drawn[sizes[drawn].cumsum() <= MAX_EXCESS * settings.val_fraction * len(pool)]] = True

    # Chance may leave a rare class, or a small source, on one side only.
    strata = _strata([*photos, *val])
    holds = np.zeros((len(sizes), strata.shape[1]), bool)
    np.logical_or.at(holds, groups, strata[: len(photos)])
    for column in holds.T[~strata[len(photos) :].any(axis=0)]:
        if not column[is_val].any() and column.sum() > 1:
            is_val[[group for group in free if column[group] and draws[group] < 1][:1]] = True
    for column in holds.T:
        if not column[~is_val].any():
            is_val[[group for group in free if column[group]][-1:]] = False
    if not (val or is_val.any()):
        is_val[free[:1]] = True
    return is_val[groups[len(train) :]]


def _draws(photos: Sequence[Photo], groups: np.ndarray, keys: Sequence[tuple[str, str]], seed: int) -> np.ndarray:
    """[G] from 0 to 1, by each group's first whole photo; from 1 to 2 if its source has a partly labelled one there."""
    partial = {(groups[row], photo.source) for row, photo in enumerate(photos) if photo.annotations.has_crowd}
    draws: dict[int, float] = {}
    # A photo that joins a group usually comes later.
    for row in sorted(range(len(photos)), key=lambda row: (groups[row], photos[row].source) in partial):
        if (group := groups[row]) not in draws:
            photo = photos[row]
            identity = (keys and keys[row][1]) or origin_in_name(photo) or fingerprint(photo.path).digest
            number = int.from_bytes(hashlib.sha256(ascii((seed, identity)).encode()).digest()[:6]) / 2**48
            draws[group] = number + ((group, photo.source) in partial)
    return np.array([draws[group] for group in range(len(draws))])


def _require_groups(groups: np.ndarray, parts: int, group_by: str | None) -> None:
    if (count := groups.max() + 1) < parts:
        cause = "copies, look-alikes" + (f" and groups by {group_by!r}" if group_by else " and variants")
        raise UserError(
            f"cannot split {len(groups)} photo(s) into {parts} parts: with {cause} kept together they form "
            f"only {count} group(s). Add photos, or give train and val splits of your own"
        )


def group_keys(photos: Sequence[Photo], group_by: str, *, strict: bool = True) -> list[tuple[str, str]]:
    """Each photo's group: its folder if `group_by` is `folder`, else what that regular expression finds in its name.

    Unless `strict`, a photo that it does not match is a group of its own.
    """
    try:
        pattern = re.compile(r"^(.*/|)" if group_by == "folder" else group_by)
    except re.error as error:
        raise UserError(f"data.group_by is 'folder' or a regular expression, but {group_by!r} has {error}") from error
    keys = []
    for photo in photos:
        if match := pattern.search(photo.name):
            key = "/".join(match.groups("")) if pattern.groups else match[0]
            keys.append((photo.source if group_by == "folder" else "", key))
        elif strict:
            raise UserError(f"data.group_by={group_by!r} does not match {photo.name!r}")
        else:
            keys.append((photo.source, photo.name))
    return keys


def _connected_groups(photos: Sequence[Photo], keys: Sequence[object]) -> np.ndarray:
    """Each photo's group [N], numbered from 0. Copies, look-alikes and photos with the same key share one."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    first_index: dict[object, int] = {}
    key_pairs = ((first_index.setdefault(key, index), index) for index, key in enumerate(keys))
    pairs = np.array([*key_pairs, *related_pairs(photos)])
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(photos), len(photos)))
    return csgraph.connected_components(graph, directed=False)[1]


def _strata(photos: Sequence[Photo]) -> np.ndarray:
    """[N,S] bool: each photo's classes, whether it is background, and its source. The last column is all True."""
    columns: dict[object, int] = {}
    cells = [
        (row, columns.setdefault(stratum, len(columns)))
        for row, photo in enumerate(photos)
        for stratum in (*(photo.annotations.labels[~photo.annotations.ignore].tolist() or [None]), photo.source)
    ]
    strata = np.zeros((len(photos), len(columns) + 1), bool)
    strata[tuple(np.transpose(cells))] = strata[:, -1] = True
    return strata


def _stratify(photos: Sequence[Photo], groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each photo's part [N]. Greedy: groups with the rarest strata first, each to the part that lacks them most."""
    strata, fractions = _strata(photos), [1 / folds] * folds
    counts = np.zeros((groups.max() + 1, strata.shape[1]))  # [G,S]
    np.add.at(counts, groups, strata)
    totals = counts.sum(axis=0)
    rarest = np.where(counts > 0, totals, np.inf).min(axis=1)
    # Groups too large to balance later go first; the others are shuffled, so that no part collects the large ones.
    large_size = np.where(counts[:, -1] > 0.1 * min(fractions) * totals[-1], counts[:, -1], 0)
    weights = counts / totals
    assigned, parts = np.zeros((len(fractions), len(totals))), np.zeros(len(weights), int)
    for group in np.lexsort((np.random.default_rng(seed).random(len(weights)), rarest, -large_size)):
        parts[group] = np.argmin((assigned + weights[group] / 2) @ weights[group] / fractions)
        assigned[parts[group]] += weights[group]
    for empty in np.setdiff1d(np.arange(len(fractions)), parts):
        donors = np.flatnonzero(parts == np.bincount(parts).argmax())
        parts[donors[np.lexsort((-rarest[donors], weights[donors, -1]))[0]]] = empty
    return parts[groups]
