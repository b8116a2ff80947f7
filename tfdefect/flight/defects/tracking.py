"""Following defects through a video. They stand still, so each box is carried along with the pixels under it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np

from tfdefect.flight.defects.registration import View, locate_by_flow
from tfdefect.flight.defects.sightings import Sighting, principal_boxes, sightings_of, with_field
from tfdefect.flight.journal import Journal
from tfdefect.flight.previews import PREVIEW_SIZE, save_preview, shrink
from tfdefect.flight.results import PhotoResult
from tfdefect.flight.sources import MediaSource
from tfdefect.flight.visualization import examined_frames
from tfdefect.ops.arrays import pairwise_iou
from tfdefect.threads import prefetch

MIN_IOU = 0.3  # of a sighting with the place where an earlier one now lies
MAX_UNSEEN = 2.0  # seconds for which a track is carried without a sighting


@dataclass(eq=False)
class _Track:
    number: int
    box: np.ndarray  # xyxy in the preview's pixels
    seen: float  # seconds
    best: Sighting
    best_frame: tuple[PhotoResult, np.ndarray]


def pair_boxes(
    located: Sequence[np.ndarray | None], earlier: Sequence[Sighting], later: Sequence[Sighting], width: int
) -> list[tuple[int, int]]:
    """One-to-one pairs of the same class. `located` is each `earlier` box in the later picture, `width` pixels wide."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    boxes = np.array([np.zeros(4) if box is None else box for box in located]).reshape(-1, 4)
    same_class = np.equal.outer(*([one.found.label for one in side] for side in (earlier, later)))
    ious = pairwise_iou(np, boxes, scaled_boxes(later, width)) * same_class
    ious[ious < MIN_IOU] = 0
    return [(int(i), int(j)) for i, j in zip(*linear_sum_assignment(ious, maximize=True), strict=True) if ious[i, j]]


def scaled_boxes(sightings: Iterable[Sighting], width: int) -> np.ndarray:
    """[N,4] in a copy of their picture that is `width` pixels wide."""
    return np.array([np.multiply(one.found.box, width / one.result.size[0]) for one in sightings]).reshape(-1, 4)


def track_video(journal: Journal, video: MediaSource) -> None:
    """Number the tracks of a finished video, and save previews: a frame a second, the last, and each track's best."""
    results = [one for one in journal.results_of(video.name) if one.frame is not None]
    if not results or results[-1].preview:  # which is recorded last
        return
    previews: dict[int | None, str | None] = {}

    def keep(result: PhotoResult, pixels: np.ndarray) -> None:
        if result.frame not in previews:
            previews[result.frame] = save_preview(result, pixels, journal.mirror).preview

    tracker, tracked, second = _Tracker(keep), [], -1
    for result, (_, seconds, pixels) in prefetch(examined_frames(results, video, journal.job.every)):
        if int(seconds) != second or result is results[-1]:
            keep(result, pixels)
        second = int(seconds)
        tracked.append(with_field(result, "track", tracker.update(result, pixels, seconds)))
    for track in tracker.tracks:
        keep(*track.best_frame)
    for result in tracked:
        journal.update(result.model_copy(update={"preview": previews.get(result.frame)}))
    journal.commit()


class _Tracker:
    def __init__(self, on_end: Callable[[PhotoResult, np.ndarray], None]) -> None:
        """`on_end` gets the best frame of each track that is lost."""
        self.tracks: list[_Track] = []
        self._on_end, self._numbers, self._previous = on_end, count(1), View(np.zeros((1, 1), np.uint8))

    def update(self, result: PhotoResult, pixels: np.ndarray, seconds: float) -> list[int]:
        """The track of each of the next frame's sightings."""
        principals = principal_boxes(sightings_of(result))
        if not (self.tracks or principals):
            return []
        view, seen = (
            View(shrink(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), PREVIEW_SIZE)),
            list(dict.fromkeys(principals)),
        )
        if self.tracks:
            self._move_to(view, seconds)
        self._previous, tracks, width = view, self.tracks, view.grey.shape[1]
        pairs = pair_boxes([one.box for one in tracks], [one.best for one in tracks], seen, width)
        track_of = {seen[later]: tracks[earlier] for earlier, later in pairs}
        for sighting, box in zip(seen, scaled_boxes(seen, width), strict=True):
            if not (track := track_of.get(sighting)):
                track = track_of[sighting] = _Track(next(self._numbers), box, seconds, sighting, (result, pixels))
                tracks.append(track)
            track.box, track.seen = box, seconds
            if sighting.rank > track.best.rank:
                track.best, track.best_frame = sighting, (result, pixels)
        return [track_of[sighting].number for sighting in principals]

    def _move_to(self, view: View, seconds: float) -> None:
        located = locate_by_flow(self._previous, view, np.array([track.box for track in self.tracks]))
        for track, box in zip(self.tracks[:], located, strict=True):
            if box is None or seconds - track.seen > MAX_UNSEEN:
                self._on_end(*track.best_frame)
                self.tracks.remove(track)
            else:
                track.box = box
