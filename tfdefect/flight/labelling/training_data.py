"""A data set from an inspector's marks. Only what somebody looked at becomes background."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfdefect.datasets.formats.coco import write_coco_labels
from tfdefect.errors import UserError
from tfdefect.files import as_paths
from tfdefect.flight.defects.sightings import list_defects, principal_boxes, sightings_of
from tfdefect.flight.journal import open_journal
from tfdefect.flight.labelling.originals import copy_namer, copy_originals
from tfdefect.flight.marks import Mark, read_marks
from tfdefect.flight.outputs import local_output_folder
from tfdefect.flight.previews import close_up_window
from tfdefect.flight.results import PhotoResult
from tfdefect.metadata import Metadata
from tfdefect.records import Annotations, Photo
from tfdefect.storage.downloads import local_copy
from tfdefect.storage.mirror import new_folder_at
from tfdefect.urls import parse_location

LABELS = "_annotations.coco.json"
MARGIN = 48  # pixels around a judged box that count as seen; a large box's close-up is too coarse to vouch for more


@dataclass(frozen=True, repr=False)
class MarkedData(os.PathLike[str]):
    """What `dataset_from_marks` wrote. It can be given wherever a data set's path can."""

    path: Path
    photos: int
    verdicts: Counter[str]  # of the marks on those photos

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        counts = self.verdicts
        return (
            f"{self.photos} photo(s), {counts['checked']} of them checked whole: {counts['real']} real defect(s), and "
            f"{counts['false']} rejected box(es) as background. What nobody looked at is ignored in training."
        )


def dataset_from_marks(
    inspection: str | Path,
    marks: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    photos: str | Path | None = None,
) -> MarkedData:
    """Turn a flight and the marks saved from its report into a COCO data set, to train on beside the old one.

    Args:
        inspection: The output folder of `predict`.
        marks: One or more files of marks. Of two marks on one thing, the later counts.
        out: A new or empty folder, for the labels and a copy of each photo or frame that has a verdict.
        photos: The flight's folder, if it has moved since.

    Returns:
        The `MarkedData`, with its `path` and counts.

    Example:
        >>> tfdefect.train(["towers", tfdefect.dataset_from_marks("inspection", "marks.json", "reviewed")])
    """
    out = parse_location(out)
    with open_journal(local_output_folder(inspection)) as journal:
        job, saved = journal.job, read_marks(map(local_copy, as_paths(marks)), journal.job)
        keys = {mark.key for mark in saved}
        results = {result.key: result for result in journal if result.width and result.key in keys}
        if stray := next((mark for mark in saved if mark.key not in results), None):
            count = len(keys - results.keys())
            raise UserError(f"{count} marked photo(s), such as {stray.photo}, are not of the flight in {inspection}.")
        latest = {mark.id: mark for mark in (one.attached_to(results[one.key]) for one in saved)}
        decided: dict[str, Mark] = {}  # a defect's latest mark holds for all its sightings
        for defect in list_defects(journal):
            if own := [latest[one.id] for one in defect.sightings if one.id in latest]:
                decided |= dict.fromkeys((one.id for one in defect.sightings), max(own, key=lambda mark: mark.order))
        copy_name = copy_namer(journal)
    by_photo = defaultdict(list)
    for mark in latest.values():
        by_photo[mark.key].append(mark)

    labelled, used, verdicts = list[Photo](), [], Counter[str]()
    for result in results.values():
        own = [mark for mark in by_photo[result.key] if decided.get(mark.id, mark) is mark]
        if any(mark.verdict in ("real", "false", "checked") for mark in own):
            name, annotations = copy_name(result), _annotations(result, own, decided, job.model)
            labelled.append(Photo(Path(name), *result.size, annotations, len(labelled) + 1, name=name))
            used.append(result)
            verdicts.update(mark.verdict for mark in own)
    if not labelled:
        raise UserError("Nothing is marked real, false or checked, so there is nothing to learn from.")
    with new_folder_at(out) as folder:
        copy_originals(job, used, copy_name, folder, photos)
        write_coco_labels(folder / LABELS, labelled, job.model.classes, range(1, len(job.model.classes) + 1))
    return MarkedData(Path(out), len(labelled), verdicts)


def _annotations(result: PhotoResult, own: Sequence[Mark], decided: Mapping[str, Mark], model: Metadata) -> Annotations:
    """`own` are the marks made on this photo; `decided` has the mark of each sighting's defect, wherever made."""
    sightings = sightings_of(result)
    judged = [(one.found.box, one.found.name, decided.get(one.id)) for one in dict.fromkeys(principal_boxes(sightings))]
    drawn = (mark for mark in own if mark.id not in {sighting.id for sighting in sightings})
    judged += [(mark.box, mark.name or "", mark) for mark in drawn if mark.box and mark.verdict]
    rows: list[tuple[Sequence[float], str, bool, bool]] = [  # box, class, ignore, crowd
        (found.box, found.name, False, False) for found in result.detections if not found.defect
    ]
    for box, name, mark in judged:
        if not (mark and mark.verdict == "false"):
            rows.append((box, (mark and mark.name) or name, not (mark and mark.verdict == "real"), False))
    if not any(mark.verdict == "checked" for mark in own):
        seen = [_surroundings(mark.box, result.size) for mark in own if mark.box and mark.verdict in ("real", "false")]
        # For every class, as scoring excuses only the detections of a crowd's own.
        rows += [(box, name, True, True) for box in outside(seen, result.size) for name in model.defects]
    if unknown := [name for _, name, _, _ in rows if name not in model.classes]:
        raise UserError(f"A mark on {result.photo} has the class {unknown[0]!r}, which the model does not know.")
    return Annotations(
        boxes=np.array([row[0] for row in rows], np.float32).reshape(-1, 4),
        labels=np.array([model.classes.index(row[1]) for row in rows], np.int32),
        ignore=np.array([row[2] for row in rows], bool),
        crowd=np.array([row[3] for row in rows], bool),
    )


def _surroundings(box: Sequence[float], size: Sequence[int]) -> list[int]:
    window = close_up_window(box, size)
    return (
        np.clip(np.add(box, [-MARGIN, -MARGIN, MARGIN, MARGIN]).round(), window[:2] * 2, window[2:] * 2)
        .astype(int)
        .tolist()
    )


def outside(windows: Sequence[Sequence[int]], size: Sequence[int]) -> Iterator[tuple[int, int, int, int]]:
    """Boxes that cover a photo of `size` (width, height), all but its xyxy `windows`: about three for each of those."""
    tops: dict[tuple[int, int], int] = {}  # of the boxes that are still growing downwards, by left and right
    for y in sorted({0, size[1], *(window[side] for window in windows for side in (1, 3))}):
        gaps, left = [], 0
        spans = sorted((window[0], window[2]) for window in windows if window[1] <= y < window[3])
        for start, end in [*spans, (size[0], size[0])]:
            gaps += [(left, start)] * (start > left and y < size[1])
            left = max(left, end)
        yield from ((left, top, right, y) for (left, right), top in tops.items() if (left, right) not in gaps)
        tops = {gap: tops.get(gap, y) for gap in gaps}
