"""What `predict` returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from tfdefect.errors import UserError
from tfdefect.files import write_text
from tfdefect.flight import tables
from tfdefect.flight.defects.sightings import Defect, list_defects
from tfdefect.flight.defects.tables import DEFECT_COLUMNS, defect_rows
from tfdefect.flight.journal import open_journal
from tfdefect.flight.marks import Mark, marks_json
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.flight.sources import MediaSource, fetch
from tfdefect.flight.visualization import draw_result
from tfdefect.media.photos import read_photo
from tfdefect.media.video import read_frames
from tfdefect.tables import notebook_html
from tfdefect.urls import local_path
from tfdefect.verdicts import Status

if TYPE_CHECKING:
    import pandas

MAX_SHOWN = 10  # rows in a notebook, and unexamined photos in the terminal


def count_unexamined(counts: Counter[Status]) -> int:
    return counts[Status.UNREADABLE] + counts[Status.NOT_EXAMINED]


def describe_statuses(counts: Counter[Status]) -> str:
    return (
        f"{counts.total()} photos and frames: {counts[Status.FINDINGS]} with findings, "
        f"{counts[Status.REVIEW]} to review, {counts[Status.NOT_RECOGNISED]} not recognised, "
        f"{counts[Status.NO_FINDINGS]} without findings, {count_unexamined(counts)} not examined."
    )


@dataclass(frozen=True, repr=False)
class Inspection:
    """A `PhotoResult` for each photo and video frame. With an output folder, they are read from there as needed."""

    job: Job
    folder: Path | None = None
    results: Sequence[PhotoResult] = ()  # without a folder

    def __iter__(self) -> Iterator[PhotoResult]:
        if self.folder is None:
            yield from self.results
        else:
            with open_journal(self.folder) as journal:
                yield from journal

    def __len__(self) -> int:
        return self.statuses.total()

    def __getitem__(self, index: int) -> PhotoResult:
        index = range(len(self))[index]
        return self.results[index] if self.folder is None else next(islice(self, index, None))

    @cached_property
    def statuses(self) -> Counter[Status]:
        return Counter(result.status for result in self)

    @property
    def unexamined(self) -> int:
        """The number of photos and frames that were unreadable or not examined."""
        return count_unexamined(self.statuses)

    @cached_property
    def defects(self) -> list[Defect]:
        """Each physical defect, with its `id`, its `best` view and all its `sightings`. Needs an output folder."""
        if self.folder is None:
            raise UserError("Sightings are joined by their saved pictures. Give `predict` an output folder.")
        return list_defects(self)

    def defects_dataframe(self) -> pandas.DataFrame:
        """The rows of `defects.csv`. Needs pandas."""
        import pandas

        return pandas.DataFrame(defect_rows(self.defects), columns=list(DEFECT_COLUMNS))

    def save_marks(self, path: str | Path, verdicts: Mapping[str, str]) -> None:
        """Write `real`, `false` or `unsure`, by defect id, as the report would: for verdicts from another system."""
        best = {defect.id: defect.best for defect in self.defects}
        if unknown := verdicts.keys() - best.keys():
            raise UserError(f"This flight has no defect {min(unknown)!r}.")
        write_text(local_path(path), marks_json((Mark.of(best[name], verdicts[name]) for name in verdicts), self.job))

    def to_dataframe(self) -> pandas.DataFrame:
        """The rows of `detections.csv`. Photos without detections are only in `photos_dataframe`. Needs pandas."""
        import pandas

        return pandas.DataFrame(tables.detection_rows(self), columns=list(tables.DETECTION_COLUMNS))

    def photos_dataframe(self) -> pandas.DataFrame:
        """The rows of `photos.csv`. Needs pandas."""
        import pandas

        return pandas.DataFrame(tables.photo_rows(self), columns=list(tables.PHOTO_COLUMNS))

    def picture(self, index: int, pixels: np.ndarray | None = None) -> Image.Image:
        """One result drawn on its photo. `pixels` [H,W,3] is needed where the photo was given as an array."""
        result = self[index]
        if not result.examined:
            raise UserError(f"{result.photo} was not examined: {result.note}")
        if pixels is None:
            if result.path is None:
                raise UserError(f"{result.photo} has no file; pass its pixels.")
            source = fetch(MediaSource(result.photo, result.path))
            path = Path(str(source.path))
            pixels = read_photo(path) if result.frame is None else next(read_frames(path, 1, result.frame)).pixels
        return Image.fromarray(draw_result(result, pixels, self.job.model.classes))

    def __repr__(self) -> str:
        return "\n".join(self._summary_lines())

    def _repr_html_(self) -> str:
        columns = tables.PHOTO_COLUMNS[:7]
        rows = islice(tables.photo_rows(self), MAX_SHOWN)
        cells = [["" if row[column] is None else row[column] for column in columns] for row in rows]
        return notebook_html(self._summary_lines(), [columns, *cells])

    def _summary_lines(self) -> list[str]:
        lines = [describe_statuses(self.statuses), *self.job.describe()]
        if self.folder:
            found, sightings = sum(one.best.is_finding for one in self.defects), (one.sightings for one in self.defects)
            doubtful = len(self.defects) - found
            lines.insert(1, f"{found} defect(s), and {doubtful} to review, in {sum(map(len, sightings))} sighting(s).")
        unexamined = islice((result for result in self if not result.examined), min(MAX_SHOWN, self.unexamined))
        lines += [f"Not examined: {result.photo}: {result.note}" for result in unexamined]
        if self.unexamined > MAX_SHOWN:
            lines.append(f"... and {self.unexamined - MAX_SHOWN} more.")
        return lines
