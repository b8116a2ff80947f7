"""An inspector's marks, as the report saves and loads them. `inspector/marks.js` is the other half."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import AwareDatetime, BaseModel, Field, FiniteFloat, ValidationError

from tfdefect.errors import UserError
from tfdefect.flight.defects.sightings import Sighting, sightings_of
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.parsing import read_json

Verdict = Literal["real", "false", "unsure", "checked", ""]  # `checked` is of a whole photo; "" takes a mark back


class Mark(BaseModel, frozen=True, populate_by_name=True):
    id: str  # of a sighting, of a box that the inspector drew, or of a photo
    key: str  # of its photo or frame
    photo: str
    frame: int | None = None
    verdict: Verdict
    name: str | None = Field(None, alias="class")
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None  # xyxy in the photo's pixels
    note: str = ""
    time: AwareDatetime  # of the verdict; 1970 if there has been none
    edited: AwareDatetime | None = None  # of a later change to the note or the class

    @property
    def order(self) -> tuple[datetime, datetime]:
        """Of two marks on one thing, the greater counts. So a note never displaces a colleague's verdict."""
        return self.time, self.edited or self.time

    def attached_to(self, result: PhotoResult) -> Self:
        """With the id of the sighting that has its box, which another runtime may round, and so name, differently."""
        sightings = sightings_of(result) if self.box else []
        same = [one.id for one in sightings if np.abs(np.subtract(one.found.box, self.box or 0)).max() < 0.5]
        return self.model_copy(update={"id": same[0]}) if same and self.id not in same else self

    @classmethod
    def of(cls, sighting: Sighting, verdict: str) -> Self:
        if verdict not in ("real", "false", "unsure"):
            raise UserError(f"A verdict is real, false or unsure, not {verdict!r}.")
        result, found = sighting.result, sighting.found
        place = {"id": sighting.id, "key": result.key, "photo": result.photo, "frame": result.frame}
        return cls.model_validate(
            place | {"verdict": verdict, "class": found.name, "box": found.box, "time": datetime.now(UTC)}
        )


class MarksFile(BaseModel):
    format: Literal["tfdefect-marks"]
    version: Literal[1]
    model: str  # `Job.weights`
    marks: list[Mark]


def read_marks(paths: Iterable[str | Path], job: Job) -> list[Mark]:
    """From the earliest to the latest."""
    marks = []
    for path in map(Path, paths):
        try:
            saved = MarksFile.model_validate(read_json(path))
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            raise UserError(f"{path}: not marks that a flight's report saved ({where}: {fault['msg']})") from None
        if saved.model != job.weights:
            raise UserError(f"{path}: these marks are on the report of another model.")
        marks += saved.marks
    return sorted(marks, key=lambda mark: mark.order)


def marks_json(marks: Iterable[Mark], job: Job) -> str:
    saved = MarksFile(format="tfdefect-marks", version=1, model=job.weights, marks=list(marks))
    return saved.model_dump_json(indent=1, by_alias=True)
