"""What is recorded about a job, and about each photo or video frame in it."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel

from tfdefect.inference.tiling import Tiles
from tfdefect.media.position import Position
from tfdefect.metadata import Metadata


class Status(StrEnum):
    FINDINGS = "findings"
    NO_FINDINGS = "no findings"
    UNREADABLE = "unreadable"
    NOT_EXAMINED = "not examined"


class DetectedObject(BaseModel, frozen=True):
    """A detection at or above its class's threshold."""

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
    tiles: int = 0
    detections: tuple[DetectedObject, ...] = ()  # highest score first
    position: Position = Position()
    note: str = ""

    @property
    def examined(self) -> bool:
        return self.status in (Status.FINDINGS, Status.NO_FINDINGS)

    @property
    def findings(self) -> list[DetectedObject]:
        """The detections that are defects."""
        return [detection for detection in self.detections if detection.defect]


class Job(BaseModel, frozen=True):
    """Everything that determines the results. A job resumes, and shards merge, only if this is unchanged."""

    format_version: Literal[1] = 1
    model: Metadata
    weights: str  # a digest
    thresholds: tuple[float, ...]
    tiles: Tiles
    every: int  # the stride between examined video frames
    root: str  # the folder that all its files share
    shard: tuple[int, int] = (1, 1)  # this one, counted from 1, and how many there are
    listing: str = ""  # of a shard: a digest of the names in the whole job

    def differences(self, other: Self) -> list[str]:
        return [name for name in Job.model_fields if getattr(self, name) != getattr(other, name)]
