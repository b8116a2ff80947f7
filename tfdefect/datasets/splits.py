"""Seeded, stratified splits that keep related photos together."""

import re
from collections.abc import Sequence

import numpy as np

from tfdefect.datasets.leaks.copies import related_pairs
from tfdefect.errors import UserError
from tfdefect.records import Photo


def stratified_split(
    photos: Sequence[Photo], fractions: Sequence[float], seed: int, group_by: str | None
) -> np.ndarray:
    """Each photo's part [N]. Part k gets about `fractions[k]` of the photos, of each class and source."""
    groups = _connected_groups(photos, group_keys(photos, group_by) if group_by else ())
    if (count := groups.max() + 1) < len(fractions):
        cause = "copies, look-alikes" + (f" and groups by {group_by!r}" if group_by else " and variants")
        raise UserError(
            f"cannot split {len(photos)} photo(s) into {len(fractions)} parts: with {cause} kept together they form "
            f"only {count} group(s). Add photos, or give train and val splits of your own"
        )
    return _stratify(photos, groups, fractions, seed)


def extend_split(
    photos: Sequence[Photo],
    existing: tuple[Sequence[Photo], Sequence[Photo]],
    fractions: Sequence[float],
    seed: int,
    group_by: str | None,
) -> np.ndarray:
    """`stratified_split` for photos added to `existing` train (0) and val (1) splits. Related photos stay together."""
    train, val = existing
    keys = group_keys(train, group_by, strict=False) + group_keys(photos, group_by) if group_by else []
    train_groups, groups = np.split(_connected_groups([*train, *photos], keys), [len(train)])
    parts = np.zeros(len(photos), int)
    if group_by:
        val_keys = set(group_keys(val, group_by, strict=False))
        parts[np.isin(groups, groups[[key in val_keys for key in keys[len(train) :]]])] = 1
    in_train = np.isin(groups, train_groups)
    parts[in_train] = 0
    unassigned = np.flatnonzero(~in_train & (parts == 0)).tolist()
    if len(set(groups[unassigned])) >= len(fractions):
        parts[unassigned] = _stratify([photos[index] for index in unassigned], groups[unassigned], fractions, seed)
    return parts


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


def _stratify(photos: Sequence[Photo], groups: np.ndarray, fractions: Sequence[float], seed: int) -> np.ndarray:
    """Each photo's part [N]. Greedy: groups with the rarest strata first, each to the part that lacks them most."""
    strata, groups = _strata(photos), np.unique(groups, return_inverse=True)[1]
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
