"""What is recorded about a job, and about each photo or video frame in it."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel

from tfdefect.errors import UserError
from tfdefect.inference.views.viewer import Tiles
from tfdefect.media.position import Position
from tfdefect.metadata import Metadata
from tfdefect.verdicts import Criteria, Status, describe_classes, describe_limits


def short_id(*parts: object) -> str:
    """Such as `K7QF2-3XWMA`: easy to read out, and no spreadsheet takes it for a number."""
    letters = base64.b32encode(hashlib.sha256(ascii(parts).encode()).digest()).decode()
    return f"{letters[:5]}-{letters[5:10]}"


class DetectedObject(BaseModel, frozen=True):
    """A detection at or above its class's threshold or, as a candidate for review, above the lower one."""

    label: int
    name: str
    defect: bool
    score: float
    box: tuple[float, float, float, float]  # xyxy in pixels of the upright photo
    crop: str | None = None  # the path of its crop, relative to the output folder
    track: int | None = None  # of a defect in a video: the same in all the frames through which it was followed
    defect_id: str | None = None  # the same in all the sightings of one physical defect


class PhotoResult(BaseModel, frozen=True):
    photo: str  # its path below the folder that all the job's files share
    status: Status
    path: str | None = None  # None for an array
    frame: int | None = None  # of a video, from 0
    seconds: float | None = None
    width: int | None = None
    height: int | None = None
    view: str = ""  # `whole`, `whole+tiles` or `whole+closer`
    tiles: int = 0  # views beyond the whole one
    detections: tuple[DetectedObject, ...] = ()  # highest score first
    candidates: tuple[DetectedObject, ...] = ()  # doubtful defects, highest score first
    position: Position = Position()
    note: str = ""
    digest: str = ""  # of its file's content. This and the next two are set in a job with an output folder.
    preview: str | None = None  # the path of its smaller copy, relative to that folder
    stop: int | None = None  # the place, such as a tower, where it was taken; from 1

    @property
    def key(self) -> str:
        """Identifies this photo or frame, wherever its flight is kept."""
        return short_id(self.photo, self.digest, self.frame)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of one that was examined."""
        return self.width or 0, self.height or 0

    @property
    def all_boxes(self) -> tuple[DetectedObject, ...]:
        return self.detections + self.candidates

    def with_boxes(self, boxes: Sequence[DetectedObject]) -> Self:
        """A copy with these in place of `all_boxes`."""
        count = len(self.detections)
        return self.model_copy(update={"detections": tuple(boxes[:count]), "candidates": tuple(boxes[count:])})

    @property
    def examined(self) -> bool:
        return self.status not in (Status.UNREADABLE, Status.NOT_EXAMINED)

    @property
    def findings(self) -> list[DetectedObject]:
        """The detections that are defects."""
        return [detection for detection in self.detections if detection.defect]

    @property
    def boxes_to_show(self) -> tuple[DetectedObject, ...]:
        """The detections, and the candidates where they are the reason for the status."""
        return self.detections + (() if self.findings else self.candidates)


class Job(BaseModel, frozen=True):
    """Everything that determines the results. A job resumes, and shards merge, only if this is unchanged."""

    format_version: Literal[1, 2] = 1  # in 1, `no findings` also held what is now `review` or `not recognised`
    model: Metadata
    weights: str  # a digest
    model_name: str = ""  # of its file or folder, which may be renamed
    thresholds: tuple[float, ...]
    tiles: Tiles
    every: int  # the stride between examined video frames
    root: str  # the folder that all its files share
    shard: tuple[int, int] = (1, 1)  # this one, counted from 1, and how many there are
    listing: str = ""  # of a shard: a digest of the names in the whole job
    contents: str = ""  # and one of those files' contents
    flight: str = ""  # of one flight of a season: its name

    @property
    def criteria(self) -> Criteria:
        return Criteria.for_model(self.model, self.thresholds)

    def describe(self) -> list[str]:
        """Sentences on what counts as a defect, and on what `no findings` is worth."""
        model = self.model
        lines = [describe_classes(model.classes, model.defects)]
        if self.format_version == 1:
            return [*lines, "An earlier version ran this job, and passed doubtful and unfamiliar photos as clean."]
        other_views = ["That holds for the model's own views, which --tiles replaced."]
        return lines + describe_limits(model) + (other_views if model.review and self.tiles != "auto" else [])

    def require_continues(self, earlier: Self, out: str) -> None:
        """Refuse unless this is the `earlier` job, whose results are in `out`."""
        if earlier.format_version < self.format_version:
            raise UserError(f"{out} holds a job of an earlier version, with other statuses. Choose another --out.")
        # Whether changed contents are still this job's is for the journal to say.
        if differences := [name for name in self.differences(earlier) if name != "contents"]:
            raise UserError(f"{out} holds another job (these differ: {', '.join(differences)}). Choose another --out.")

    def differences(self, other: Self) -> list[str]:
        names = (name for name in Job.model_fields if name != "model_name")
        return [name for name in names if getattr(self, name) != getattr(other, name)]
