"""Seeded, stratified splits that never part related photos."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from tfdefect.datasets.copies import related_pairs
from tfdefect.errors import UserError
from tfdefect.records import Photo


def assign_parts(photos: Sequence[Photo], shares: Sequence[float], seed: int, group_by: str | None) -> np.ndarray:
    """Each photo's part [N]. Part k gets about `shares[k]` of the photos, of each class and of each source."""
    groups = _groups(photos, group_by)
    if (count := groups.max() + 1) < len(shares):
        cause = "copies, look-alikes" + (f" and groups by {group_by!r}" if group_by else " and variants")
        raise UserError(
            f"cannot split {len(photos)} photo(s) into {len(shares)} parts: with {cause} kept together they form only "
            f"{count} group(s). Add photos, or give train and val splits of your own"
        )
    traits = _traits(photos)
    content = np.zeros((count, traits.shape[1]))
    np.add.at(content, groups, traits)
    return _deal(content, np.asarray(shares), np.random.default_rng(seed))[groups]


def group_keys(photos: Sequence[Photo], group_by: str) -> list[tuple[str, str]]:
    """Each photo's flight or tower: its folder for `folder`, else what that regular expression captures in its name."""
    try:
        pattern = re.compile(r"^(.*/|)" if group_by == "folder" else group_by)
    except re.error as error:
        raise UserError(f"data.group_by is 'folder' or a regular expression, but {group_by!r} has {error}") from error
    keys = []
    for photo in photos:
        if not (match := pattern.search(photo.name)):
            raise UserError(f"data.group_by={group_by!r} does not match {photo.name!r}")
        key = "/".join(match.groups("")) if pattern.groups else match[0]
        keys.append((photo.source if group_by == "folder" else "", key))
    return keys


def _groups(photos: Sequence[Photo], group_by: str | None) -> np.ndarray:
    """Each photo's group [N], numbered from 0."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    def named_pairs(keys: Sequence[object]) -> Iterator[tuple[int, int]]:
        first_with: dict[object, int] = {}
        return ((first_with.setdefault(key, index), index) for index, key in enumerate(keys))

    pairs = np.array([*named_pairs(group_keys(photos, group_by) if group_by else ()), *related_pairs(photos)])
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
