"""What is recorded about a job, and about each photo or video frame in it."""

from typing import Literal, Self

from pydantic import BaseModel

from tfdefect.inference.views.viewer import Tiles
from tfdefect.media.position import Position
from tfdefect.metadata import Metadata
from tfdefect.verdicts import Criteria, Status, describe_classes, describe_limits


class DetectedObject(BaseModel, frozen=True):
    """A detection at or above its class's threshold or, as a candidate for review, above the lower one."""

    label: int
    name: str
    defect: bool
    score: float
    box: tuple[float, float, float, float]  # xyxy in pixels of the upright photo
    crop: str | None = None  # the path of its crop, relative to the output folder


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
    thresholds: tuple[float, ...]
    tiles: Tiles
    every: int  # the stride between examined video frames
    root: str  # the folder that all its files share
    shard: tuple[int, int] = (1, 1)  # this one, counted from 1, and how many there are
    listing: str = ""  # of a shard: a digest of the names in the whole job
    contents: str = ""  # and one of those files' contents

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

    def differences(self, other: Self) -> list[str]:
        return [name for name in Job.model_fields if getattr(self, name) != getattr(other, name)]
