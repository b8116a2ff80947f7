"""Seeded, stratified splits that never part related photos."""

import re
from collections.abc import Sequence

import numpy as np

from tfdefect.datasets.leaks.copies import related_pairs
from tfdefect.errors import UserError
from tfdefect.records import Photo


def assign_parts(photos: Sequence[Photo], shares: Sequence[float], seed: int, group_by: str | None) -> np.ndarray:
    """Each photo's part [N]. Part k gets about `shares[k]` of the photos, of each class and of each source."""
    groups = _groups(photos, group_keys(photos, group_by) if group_by else ())
    if (count := groups.max() + 1) < len(shares):
        cause = "copies, look-alikes" + (f" and groups by {group_by!r}" if group_by else " and variants")
        raise UserError(
            f"cannot split {len(photos)} photo(s) into {len(shares)} parts: with {cause} kept together they form only "
            f"{count} group(s). Add photos, or give train and val splits of your own"
        )
    return _deal_groups(photos, groups, shares, seed)


def _deal_groups(photos: Sequence[Photo], groups: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    traits, groups = _traits(photos), np.unique(groups, return_inverse=True)[1]
    content = np.zeros((groups.max() + 1, traits.shape[1]))
    np.add.at(content, groups, traits)
    return _deal(content, np.asarray(shares), np.random.default_rng(seed))[groups]


def extend_split(
    photos: Sequence[Photo],
    sides: tuple[Sequence[Photo], Sequence[Photo]],
    shares: Sequence[float],
    seed: int,
    group_by: str | None,
) -> np.ndarray:
    """As `assign_parts`, for photos that join a train (0) and a val (1) split. Relatives of those follow them."""
    train, val = sides
    keys = group_keys(train, group_by, strict=False) + group_keys(photos, group_by) if group_by else []
    train_groups, groups = np.split(_groups([*train, *photos], keys), [len(train)])
    parts = np.zeros(len(photos), int)
    if group_by:
        val_keys = set(group_keys(val, group_by, strict=False))
        parts[np.isin(groups, groups[[key in val_keys for key in keys[len(train) :]]])] = 1
    trains = np.isin(groups, train_groups)
    parts[trains] = 0
    free = np.flatnonzero(~trains & (parts == 0)).tolist()
    if len(set(groups[free])) >= len(shares):
        parts[free] = _deal_groups([photos[index] for index in free], groups[free], shares, seed)
    return parts


def group_keys(photos: Sequence[Photo], group_by: str, *, strict: bool = True) -> list[tuple[str, str]]:
    """Each photo's flight or tower: its folder for `folder`, else what that regular expression captures in its name.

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


def _groups(photos: Sequence[Photo], keys: Sequence[object]) -> np.ndarray:
    """Each photo's group [N], numbered from 0. Photos with the same key share one."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    first_with: dict[object, int] = {}
    named_pairs = ((first_with.setdefault(key, index), index) for index, key in enumerate(keys))
    pairs = np.array([*named_pairs, *related_pairs(photos)])
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(photos), len(photos)))
    return csgraph.connected_components(links, directed=False)[1]


def _traits(photos: Sequence[Photo]) -> np.ndarray:
    """[N,T] bool: each photo's classes, whether it is background, and its source. The last column is all set."""
    columns: dict[object, int] = {}
    cells = [
        (row, columns.setdefault(trait, len(columns)))
        for row, photo in enumerate(photos)
        for trait in (*(photo.annotations.labels[~photo.annotations.ignore].tolist() or [None]), photo.source)
    ]
    traits = np.zeros((len(photos), len(columns) + 1), bool)
    traits[tuple(np.transpose(cells))] = traits[:, -1] = True
    return traits


def _deal(content: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deal groups [G,T] to parts: those with the rarest traits first, each to the part that lacks its traits most."""
    totals = content.sum(axis=0)
    rarest = np.where(content > 0, totals, np.inf).min(axis=1)
    # Groups too large to balance later go first; the others are shuffled, so that no part collects the large ones.
    bulk = np.where(content[:, -1] > 0.1 * shares.min() * totals[-1], content[:, -1], 0)
    content = content / totals
    held, parts = np.zeros((len(shares), len(totals))), np.zeros(len(content), int)
    for group in np.lexsort((rng.random(len(content)), rarest, -bulk)):
        parts[group] = np.argmin((held + content[group] / 2) @ content[group] / shares)
        held[parts[group]] += content[group]
    for empty in np.setdiff1d(np.arange(len(shares)), parts):
        spare = np.flatnonzero(parts == np.bincount(parts).argmax())
        parts[spare[np.lexsort((-rarest[spare], content[spare, -1]))[0]]] = empty
    return parts
