"""Small summaries of photos, by which copies and look-alikes are found without comparing every pair."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tfdefect.limits import MAX_PHOTO_BYTES, read_bytes
from tfdefect.media.photos import ORIENTATION_STEPS, decode_photo

SIDE = 16  # of a thumbnail
_FREQUENCIES = np.arange(12)
_COSINES = np.cos(np.pi * _FREQUENCIES[:, None] * (np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
# Nearly every outdoor photo is bright above and dark below, so finer patterns count for more.
_WEIGHTS = np.hypot(_FREQUENCIES[:, None], _FREQUENCIES).astype(np.float32)
_FLAT = 10  # the norm of a blank thumbnail's spectrum, with room for rounding
_SEARCH_FREQUENCIES = 5
_NEIGHBOURS = 8
_CHUNK = 4096


class Fingerprint(NamedTuple):
    digest: str  # of the file's bytes
    thumbnail: bytes  # uint8 [SIDE,SIDE] grey
    blank: bool  # of one flat colour, so it shows nothing that could leak


class Match(NamedTuple):
    query: int
    known: int
    likeness: np.ndarray  # [8] correlation, -1..1, of the known photo with the query in EXIF orientations 1..8


def fingerprint(path: Path) -> Fingerprint:
    """Decodes the whole photo, so a damaged one raises a UserError. Remembered until the file changes."""
    status = path.stat()
    return _fingerprint(str(path), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1 << 18)
def _fingerprint(path: str, _size: int, _modified: int) -> Fingerprint:
    content = read_bytes(Path(path), MAX_PHOTO_BYTES)
    grey = cv2.cvtColor(decode_photo(content, path, min_size=256), cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return Fingerprint(hashlib.sha256(content).hexdigest()[:24], thumbnail.tobytes(), bool(grey.min() == grey.max()))


def find_matches(queries: Sequence[bytes], known: Sequence[bytes], least_likeness: float) -> list[Match]:
    """For each query thumbnail, the nearest few known ones that resemble it, flipped or turned in any way.

    A k-d tree over features that flips and turns leave unchanged proposes them, in about N log N steps.
    """
    from scipy.spatial import KDTree  # slow to import

    query_spectra, query_indices = _spectra(queries)
    known_spectra, known_indices = _spectra(known)
    if not len(query_indices) or not len(known_indices):
        return []
    tree = KDTree(_unturned_features(known_spectra), balanced_tree=False)
    matches = []
    for start in range(0, len(query_spectra), _CHUNK):
        spectra = query_spectra[start : start + _CHUNK]
        # A copy is many times nearer than any other photo, so a search that may be (1 + eps) times off finds it.
        _, nearest = tree.query(_unturned_features(spectra), k=range(1, min(_NEIGHBOURS, tree.n) + 1), eps=4)
        likeness = known_spectra[nearest].reshape(*nearest.shape, -1) @ _in_all_orientations(spectra)
        matches += [
            Match(int(query_indices[start + row]), int(known_indices[nearest[row, rank]]), likeness[row, rank])
            for row, rank in np.argwhere(likeness.max(axis=2) >= least_likeness)
        ]
    return matches


def _spectra(thumbnails: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Unit-length weighted cosine spectra [N,12,12] of the thumbnails that are not blank, and their indices [N]."""
    pixels = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE, SIDE)
    spectra = _COSINES @ pixels @ _COSINES.T * _WEIGHTS
    norms = np.linalg.norm(spectra, axis=(1, 2))
    indices = np.flatnonzero(norms > _FLAT)
    return spectra[indices] / norms[indices, None, None], indices


def _unturned_features(spectra: np.ndarray) -> np.ndarray:
    """[N,F]. A flip changes only the signs of a spectrum, and a transposition swaps its axes."""
    rows, columns = np.triu_indices(_SEARCH_FREQUENCIES)
    first, second = np.abs(spectra[:, rows, columns]), np.abs(spectra[:, columns, rows])
    features = np.hstack([np.maximum(first, second)[:, 1:], np.minimum(first, second)[:, rows < columns]])
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-6)


def _in_all_orientations(spectra: np.ndarray) -> np.ndarray:
    """[N,144,8]"""
    signs = (-1.0) ** _FREQUENCIES.astype(np.float32)
    turned = [
        (spectra.transpose(0, 2, 1) if transpose else spectra) * np.outer(signs**mirror_y, signs**mirror_x)
        for transpose, mirror_x, mirror_y in ORIENTATION_STEPS.values()
    ]
    return np.stack(turned, axis=-1).reshape(len(spectra), -1, len(turned))
