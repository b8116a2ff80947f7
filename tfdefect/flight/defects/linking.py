"""Joining the sightings of a whole flight. It needs only the output folder, so shards are joined as they merge."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice, product
from pathlib import Path

import cv2
import numpy as np
from tqdm.auto import tqdm

from tfdefect.errors import UserError
from tfdefect.flight.defects.registration import View, locate_by_features
from tfdefect.flight.defects.sightings import Sighting, principal_boxes, sightings_of, with_field
from tfdefect.flight.defects.stops import STOP_RADIUS, find_stops, to_metres
from tfdefect.flight.defects.tracking import pair_boxes, scaled_boxes
from tfdefect.flight.journal import Journal
from tfdefect.flight.previews import colour_histogram
from tfdefect.media.photos import read_photo

log = logging.getLogger(__name__)

MAX_DISTANCE = 2 * STOP_RADIUS  # metres between two cameras that see one defect
NEIGHBOURS = 60  # a picture is considered with so many before it, and so many of the nearest
MAX_COMPARISONS = 8  # of a picture with those, the most alike in colour first
MIN_COLOUR_SIMILARITY = 0.85
CACHED_VIEWS = 48

Picture = list[Sighting]  # those of one photo or frame


class _Groups:
    """Disjoint sets of sightings. None holds two from one picture, as those are two defects."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        self.of = {one: {index: one} for index, picture in enumerate(pictures) for one in picture}

    def can_join(self, first: Sighting, second: Sighting) -> bool:
        return first.found.label == second.found.label and self.of[first].keys().isdisjoint(self.of[second].keys())

    def join(self, first: Sighting, second: Sighting) -> None:
        if self.can_join(first, second):
            smaller, larger = sorted((self.of[first], self.of[second]), key=len)
            larger |= smaller
            self.of |= dict.fromkeys(smaller.values(), larger)


def link_sightings(journal: Journal, keep_ids: bool = True) -> None:
    """Record each photo's stop, and each sighting's defect.

    A defect is named after its first sighting or, with `keep_ids`, after the one that already names it.
    """
    pictures, placed, principal_of = [], [], dict[str, Sighting]()
    for result in journal:
        if seen := sightings_of(result):
            principals = principal_boxes(seen)
            principal_of |= zip((one.id for one in seen), principals, strict=True)
            pictures.append(list(dict.fromkeys(principals)))
        if seen or result.frame is None:
            placed.append(seen[0].result if seen else result.with_boxes(()))
    stops = {(one.photo, one.frame): stop for one, stop in zip(placed, find_stops(placed), strict=True)}

    groups = _Groups(pictures)
    track_starts: dict[tuple[str, int], Sighting] = {}
    for sighting in list(groups.of):
        if sighting.found.track:
            groups.join(track_starts.setdefault((sighting.result.photo, sighting.found.track), sighting), sighting)
    previewed = [picture for picture in pictures if picture[0].result.preview]
    journal.mirror.fetch(str(picture[0].result.preview) for picture in previewed)
    _join_by_pictures(previewed, groups, journal.folder)

    names: dict[int, str] = {}
    for sighting in sorted(groups.of, key=lambda one: not (keep_ids and one.found.defect_id == one.id)):
        names.setdefault(id(groups.of[sighting]), sighting.id)
    for result in journal:
        ids = (names[id(groups.of[principal_of[one.id]])] for one in sightings_of(result))
        linked = with_field(result, "defect_id", ids).model_copy(
            update={"stop": stops.get((result.photo, result.frame))}
        )
        if linked != result:
            journal.update(linked)
    journal.commit()


def _join_by_pictures(pictures: Sequence[Picture], groups: _Groups, folder: Path) -> None:
    paths = [folder / str(picture[0].result.preview) for picture in pictures]
    colours = cache(lambda index: colour_histogram(paths[index]))
    view = lru_cache(CACHED_VIEWS)(lambda index: View(cv2.cvtColor(read_photo(paths[index]), cv2.COLOR_RGB2GRAY)))

    def may_join(earlier: int, later: int) -> bool:
        return any(groups.can_join(*pair) for pair in product(pictures[earlier], pictures[later]))

    def compare(later: int, others: Sequence[int]) -> None:
        similarity = {other: colours(other) @ colours(later) for other in others}
        alike = sorted(similarity, key=lambda other: -similarity[other])
        # Lazily, as one match may settle the next.
        unsettled = (other for other in alike if similarity[other] >= MIN_COLOUR_SIMILARITY and may_join(other, later))
        for earlier in islice(unsettled, MAX_COMPARISONS):
            first, second, ours, theirs = view(earlier), view(later), pictures[earlier], pictures[later]
            located = locate_by_features(first, second, scaled_boxes(ours, first.grey.shape[1]))
            for i, j in pair_boxes(located, ours, theirs, second.grey.shape[1]):
                groups.join(ours[i], theirs[j])

    failures = []
    progress = tqdm(_neighbours(pictures), "Matching", len(pictures), False, unit="photo", delay=1, disable=None)
    for later, others in enumerate(progress):
        try:
            compare(later, others)
        except UserError as error:
            failures.append(error)
    if failures:
        log.warning("Some defects may be listed twice, as a preview is lost: %s", failures[0])


def _neighbours(pictures: Sequence[Picture]) -> Iterator[list[int]]:
    """For each picture, the earlier ones that may show the same place. Without a position, any of the last few may."""
    points = to_metres([picture[0].result.position for picture in pictures])
    placed = np.flatnonzero(np.isfinite(points[:, 0]))
    if len(placed):
        from scipy.spatial import KDTree  # slow to import

        tree = KDTree(points[placed])
    for index, point in enumerate(points):
        others = np.arange(max(0, index - NEIGHBOURS), index)
        if np.isfinite(point[0]):
            others = np.union1d(others, placed[tree.query(point, range(1, min(NEIGHBOURS, len(placed)) + 1))[1]])
        is_far = np.linalg.norm(points[others] - point, axis=1) > MAX_DISTANCE
        yield others[(others < index) & ~is_far].tolist()
