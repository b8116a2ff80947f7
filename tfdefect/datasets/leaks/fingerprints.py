"""Hashes and thumbnails of photos, to find duplicates and near-duplicates without comparing every pair."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tfdefect.limits import MAX_PHOTO_BYTES, read_bytes
from tfdefect.media.photos import ORIENTATION_STEPS, decode_photo

_SIZE = 16  # of a thumbnail, in pixels
_FREQUENCIES = np.arange(12)
_DCT_BASIS = np.cos(np.pi * _FREQUENCIES[:, None] * (np.arange(_SIZE) + 0.5) / _SIZE).astype(np.float32)
# Nearly every outdoor photo is bright above and dark below, so finer patterns count for more.
_WEIGHTS = np.hypot(_FREQUENCIES[:, None], _FREQUENCIES).astype(np.float32)
_BLANK_NORM = 10  # the norm of a blank thumbnail's spectrum, with room for rounding
_SEARCH_FREQUENCIES = 5
_NEIGHBOURS = 8
_BATCH_SIZE = 4096


class Fingerprint(NamedTuple):
    digest: str  # of the file's bytes
    thumbnail: bytes  # uint8 [16,16] grey
    blank: bool  # of one flat colour, so it shows nothing that could leak


class ThumbnailMatch(NamedTuple):
    query: int  # index into the queries
    known: int  # index into the known thumbnails
    similarity: np.ndarray  # [8] correlation, -1..1, of the known photo with the query in EXIF orientations 1..8


def fingerprint(path: Path) -> Fingerprint:
    """Decodes the whole photo, so a damaged one raises a UserError. Cached until the file changes."""
    stat = path.stat()
    return _fingerprint(str(path), stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=1 << 18)
def _fingerprint(path: str, _size: int, _modified: int) -> Fingerprint:
    content = read_bytes(Path(path), MAX_PHOTO_BYTES)
    grey = cv2.cvtColor(decode_photo(content, path, min_size=256), cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (_SIZE, _SIZE), interpolation=cv2.INTER_AREA)
    return Fingerprint(hashlib.sha256(content).hexdigest()[:24], thumbnail.tobytes(), bool(grey.min() == grey.max()))


def find_matches(queries: Sequence[bytes], known: Sequence[bytes], min_similarity: float) -> list[ThumbnailMatch]:
    """For each query thumbnail, the nearest few known ones that resemble it, under any flip or quarter turn.

    A k-d tree over orientation-invariant features proposes them, in about N log N steps.
    """
    from scipy.spatial import KDTree  # slow to import

    query_spectra, query_indices = _spectra(queries)
    known_spectra, known_indices = _spectra(known)
    if not len(query_indices) or not len(known_indices):
        return []
    tree = KDTree(_invariant_features(known_spectra), balanced_tree=False)
    matches = []
    for start in range(0, len(query_spectra), _BATCH_SIZE):
        spectra = query_spectra[start : start + _BATCH_SIZE]
        # A copy is many times nearer than any other photo, so a search that may be (1 + eps) times off finds it.
        _, nearest = tree.query(_invariant_features(spectra), k=range(1, min(_NEIGHBOURS, tree.n) + 1), eps=4)
        similarity = known_spectra[nearest].reshape(*nearest.shape, -1) @ _in_all_orientations(spectra)
        matches += [
            ThumbnailMatch(
                int(query_indices[start + row]), int(known_indices[nearest[row, rank]]), similarity[row, rank]
            )
            for row, rank in np.argwhere(similarity.max(axis=2) >= min_similarity)
        ]
    return matches


def _spectra(thumbnails: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Unit-length weighted DCT spectra [N,12,12] of the thumbnails that are not blank, and their indices [N]."""
    pixels = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, _SIZE, _SIZE)
    spectra = _DCT_BASIS @ pixels @ _DCT_BASIS.T * _WEIGHTS
    norms = np.linalg.norm(spectra, axis=(1, 2))
    indices = np.flatnonzero(norms > _BLANK_NORM)
    return spectra[indices] / norms[indices, None, None], indices


def _invariant_features(spectra: np.ndarray) -> np.ndarray:
    """[N,F]. A flip changes only the signs of a spectrum, and a transposition swaps its axes."""
    rows, columns = np.triu_indices(_SEARCH_FREQUENCIES)
    first, second = np.abs(spectra[:, rows, columns]), np.abs(spectra[:, columns, rows])
    features = np.hstack([np.maximum(first, second)[:, 1:], np.minimum(first, second)[:, rows < columns]])
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-6)


def _in_all_orientations(spectra: np.ndarray) -> np.ndarray:
    """[N,144,8]: each flattened spectrum in EXIF orientations 1 to 8."""
    signs = (-1.0) ** _FREQUENCIES.astype(np.float32)
    oriented = [
        (spectra.transpose(0, 2, 1) if transpose else spectra) * np.outer(signs**mirror_y, signs**mirror_x)
        for transpose, mirror_x, mirror_y in ORIENTATION_STEPS.values()
    ]
    return np.stack(oriented, axis=-1).reshape(len(spectra), -1, len(oriented))
