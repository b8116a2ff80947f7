"""Which photos are copies (duplicates) of each other, and which are only look-alikes (near-duplicates)."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tfdefect.datasets.leaks.fingerprints import ThumbnailMatch, find_matches, fingerprint
from tfdefect.media.photos import apply_orientation, read_photo
from tfdefect.records import Photo
from tfdefect.threads import map_with_progress

_LOOKALIKE_SIMILARITY = 0.85  # correlation of thumbnails
_COPY_SIMILARITY = 0.9  # from here on, the pixels are compared
_ROBOFLOW_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{16,}\.\w+$")
_FLIGHT_COPY = re.compile(r"\.(at-[A-Z2-7]{5}-[A-Z2-7]{5})\.\w+$")
_MAX_COMPARED_PIXELS = 6_000_000  # larger photos are compared at this size, to bound the memory of a thread
# Tuned on real photos, rescaled in several ways and saved at JPEG qualities down to 30.
_BLUR_SIGMAS = (1.2, 2.5, 2.5)  # pixels, for Y, Cr and Cb: JPEG keeps colour at half resolution
_RESAMPLING_NOISE, _MAX_NOISE = 0.5, 4  # mean difference, in levels of 255
_MIN_TOLERANCE, _PEAK_TO_MEAN = 5, 7


class SimilarPair(NamedTuple):
    """A photo, and one of another split that it resembles."""

    photo: Photo
    other: Photo
    is_copy: bool


def related_pairs(photos: Sequence[Photo]) -> Iterator[tuple[int, int]]:
    """Pairs of indices that link all copies, look-alikes and photos whose names show one origin."""
    first_index: dict[object, int] = {}
    for index, photo in enumerate(photos):
        _, thumbnail, blank = fingerprint(photo.path)
        yield first_index.setdefault(photo.path if blank else thumbnail, index), index
        if source := origin_in_name(photo):
            yield first_index.setdefault(source, index), index
    thumbnails = [key for key in first_index if isinstance(key, bytes)]
    for match in find_matches(thumbnails, thumbnails, _LOOKALIKE_SIMILARITY):
        yield first_index[thumbnails[match.query]], first_index[thumbnails[match.known]]


def find_similar(photos: Sequence[Photo], others: Sequence[Photo]) -> list[SimilarPair]:
    """Each of `photos` that is a copy of one of `others`, as confirmed pixel by pixel, or else resembles one."""
    others = [other for other in others if not fingerprint(other.path).blank]
    by_digest = {fingerprint(other.path).digest: other for other in reversed(others)}
    by_source = {source: other for other in reversed(others) if (source := origin_in_name(other))}
    distinct = list(by_digest.values())
    matches = defaultdict(list)
    queries, known = ([fingerprint(photo.path).thumbnail for photo in side] for side in (photos, distinct))
    for match in find_matches(queries, known, _LOOKALIKE_SIMILARITY):
        matches[match.query].append(match)

    def best_pair(index: int) -> SimilarPair | None:
        photo = photos[index]
        if other := by_digest.get(fingerprint(photo.path).digest):
            return SimilarPair(photo, other, True)
        ranked = sorted(matches.get(index, ()), key=lambda match: -match.similarity.max())
        for match in ranked:
            if _is_copy(photo.path, distinct[match.known].path, match):
                return SimilarPair(photo, distinct[match.known], True)
        other = distinct[ranked[0].known] if ranked else by_source.get(origin_in_name(photo))
        return SimilarPair(photo, other, False) if other else None

    return [found for found in map_with_progress(best_pair, range(len(photos)), "Comparing splits") if found]


def _same_pixels(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two uint8 [H,W,3] RGB images differ, at every pixel, by no more than rescaling and JPEG explain.

    One small defect that only one of them shows makes them different photos.
    """
    width, height = min(first.shape[1], second.shape[1]), min(first.shape[0], second.shape[0])
    scale = min(1, (_MAX_COMPARED_PIXELS / (width * height)) ** 0.5)
    size = round(width * scale), round(height * scale)
    resized = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (first, second))
    images = [cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb) for image in resized]
    for channel, sigma in enumerate(_BLUR_SIGMAS):
        (plane, margin), (other_plane, other_margin) = (_blur(image[..., channel], sigma) for image in images)
        error = cv2.absdiff(plane, other_plane)
        noise = error.mean()
        # Use the smaller margin, so that a defect's own edges do not hide it. Images that agree closely
        # elsewhere were not resampled, so their margin shrinks.
        excess = (error - np.minimum(margin, other_margin) * min(1, noise / _RESAMPLING_NOISE)).max()
        if noise > _MAX_NOISE or excess > _MIN_TOLERANCE + _PEAK_TO_MEAN * noise:
            return False
    return True


def _blur(channel: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """A blurred channel [H,W], and how far resampling may change each pixel, as edges move and texture aliases."""
    sharp = channel.astype(np.float32)
    plane = cv2.GaussianBlur(sharp, (0, 0), sigma)
    edges = cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    texture = cv2.GaussianBlur(cv2.absdiff(sharp, plane), (0, 0), sigma)
    return plane, np.maximum(edges / 2, texture)


def _is_copy(path: Path, other: Path, match: ThumbnailMatch) -> bool:
    # A nearly symmetric photo fits several orientations about equally well.
    orientations = np.flatnonzero(match.similarity >= max(_COPY_SIMILARITY, match.similarity.max() - 0.02)) + 1
    if not len(orientations):
        return False
    pixels, other_pixels = read_photo(path), read_photo(other)
    return any(_same_pixels(apply_orientation(pixels, code), other_pixels) for code in orientations.tolist())


def origin_in_name(photo: Photo) -> str:
    """Roboflow names every augmented variant of NAME.jpg `NAME_jpg.rf.HASH.jpg`; we name a tower's `*.at-ID.jpg`."""
    match = _ROBOFLOW_VARIANT.search(photo.name) or _FLIGHT_COPY.search(photo.name)
    return match[1] if match else ""
