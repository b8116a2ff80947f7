"""Which photos are copies of each other, and which only look alike."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tfdefect.datasets.leaks.fingerprints import Match, find_matches, fingerprint
from tfdefect.media.photos import apply_orientation, read_photo
from tfdefect.records import Photo
from tfdefect.threads import map_with_progress

LOOKS_ALIKE = 0.85  # likeness of thumbnails
_MAY_BE_A_COPY = 0.9
_ROBOFLOW_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{16,}\.\w+$")
_MOST_PIXELS = 6_000_000  # larger photos are compared at this size, to bound the memory of a thread
# Set on real photos, rescaled in several ways and saved at JPEG qualities down to 30.
_BLURS = (1.2, 2.5, 2.5)  # pixels, for Y, Cr and Cb: JPEG keeps colour at half resolution
_RESAMPLING_NOISE, _MOST_NOISE = 0.5, 4  # mean difference, in levels of 255
_LEAST_TOLERANCE, _PEAK_TO_MEAN = 5, 7


class Overlap(NamedTuple):
    """A photo, and one of another split that it resembles."""

    photo: Photo
    other: Photo
    is_copy: bool


def related_pairs(photos: Sequence[Photo]) -> Iterator[tuple[int, int]]:
    """Pairs of indices that link all copies, look-alikes and Roboflow variants of one source."""
    first_with: dict[object, int] = {}
    for index, photo in enumerate(photos):
        for key in _exact_keys(photo):
            yield first_with.setdefault(key, index), index
    thumbnails = [key for key in first_with if isinstance(key, bytes)]
    for match in find_matches(thumbnails, thumbnails, LOOKS_ALIKE):
        yield first_with[thumbnails[match.query]], first_with[thumbnails[match.known]]


def find_overlaps(photos: Sequence[Photo], others: Sequence[Photo]) -> list[Overlap]:
    """Each of `photos` that is a copy of one of `others`, as confirmed pixel by pixel, or else resembles one."""
    others = [other for other in others if not fingerprint(other.path).blank]
    by_digest = {fingerprint(other.path).digest: other for other in reversed(others)}
    by_source = {source: other for other in reversed(others) if (source := _roboflow_source(other))}
    distinct = list(by_digest.values())
    matches = defaultdict(list)
    queries, known = ([fingerprint(photo.path).thumbnail for photo in side] for side in (photos, distinct))
    for match in find_matches(queries, known, LOOKS_ALIKE):
        matches[match.query].append(match)

    def overlap(index: int) -> Overlap | None:
        photo = photos[index]
        if other := by_digest.get(fingerprint(photo.path).digest):
            return Overlap(photo, other, True)
        alike = sorted(matches.get(index, ()), key=lambda match: -match.likeness.max())
        for match in alike:
            if _is_copy(photo.path, distinct[match.known].path, match):
                return Overlap(photo, distinct[match.known], True)
        other = distinct[alike[0].known] if alike else by_source.get(_roboflow_source(photo))
        return Overlap(photo, other, False) if other else None

    return [found for found in map_with_progress(overlap, range(len(photos)), "Comparing splits") if found]


def same_pixels(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two uint8 RGB pictures differ, at every pixel, by no more than rescaling and JPEG explain.

    One small defect that only one of them shows makes them different photos.
    """
    width, height = min(first.shape[1], second.shape[1]), min(first.shape[0], second.shape[0])
    scale = min(1, (_MOST_PIXELS / (width * height)) ** 0.5)
    size = round(width * scale), round(height * scale)
    pictures = [
        cv2.cvtColor(cv2.resize(p, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2YCrCb) for p in (first, second)
    ]
    for channel, blur in enumerate(_BLURS):
        (plane, slack), (other_plane, other_slack) = (_smoothed(picture[..., channel], blur) for picture in pictures)
        error = cv2.absdiff(plane, other_plane)
        noise = error.mean()
        # The lesser slack counts, so that a defect cannot excuse itself by its own edges; and pictures that
        # agree closely elsewhere were not resampled, so they get little of it.
        excess = (error - np.minimum(slack, other_slack) * min(1, noise / _RESAMPLING_NOISE)).max()
        if noise > _MOST_NOISE or excess > _LEAST_TOLERANCE + _PEAK_TO_MEAN * noise:
            return False
    return True


def _smoothed(channel: np.ndarray, blur: float) -> tuple[np.ndarray, np.ndarray]:
    """A blurred channel [H,W], and how far resampling may change each pixel, as edges move and texture aliases."""
    sharp = channel.astype(np.float32)
    plane = cv2.GaussianBlur(sharp, (0, 0), blur)
    edges = cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    texture = cv2.GaussianBlur(cv2.absdiff(sharp, plane), (0, 0), blur)
    return plane, np.maximum(edges / 2, texture)


def _is_copy(path: Path, other: Path, match: Match) -> bool:
    # A nearly symmetric photo fits several orientations about equally well.
    orientations = np.flatnonzero(match.likeness >= max(_MAY_BE_A_COPY, match.likeness.max() - 0.02)) + 1
    if not len(orientations):
        return False
    pixels, other_pixels = read_photo(path), read_photo(other)
    return any(
        same_pixels(apply_orientation(pixels, orientation), other_pixels) for orientation in orientations.tolist()
    )


def _exact_keys(photo: Photo) -> list[object]:
    source = _roboflow_source(photo)
    summary = fingerprint(photo.path)
    return [photo.path if summary.blank else summary.thumbnail, *([source] if source else [])]


def _roboflow_source(photo: Photo) -> str:
    """Roboflow names every augmented variant of NAME.jpg `NAME_jpg.rf.HASH.jpg`."""
    match = _ROBOFLOW_VARIANT.search(photo.name)
    return match[1] if match else ""
