"""What a trained model needs beside its weights. Every export carries it."""

import math
from base64 import b64decode, b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tfdefect.config import Config
from tfdefect.errors import UserError

SAVED_MODEL_METADATA = "assets.extra/tfdefect.json"
MIN_DEFECT_SCORE_NODE = "min_defect_score"  # the constant in its graph that follows from the thresholds
# Where validation says nothing about a class, err towards a second look rather than a missed defect.
UNTUNED_THRESHOLD = 0.1
MIN_EQUIPMENT_SCORE = 0.25  # below this, equipment gets no closer look, and so does not count as recognised
DEFECT_SIZE = 64  # the diagonal that a median defect should have, in input pixels
MAX_ENLARGEMENT = 4.0  # input pixels per photo pixel, beyond which a closer view shows only blur


class Zoom(BaseModel, frozen=True):
    """The scales of the closest views."""

    equipment_sizes: tuple[int, ...]  # for each class, the diagonal that its boxes get, in input pixels; 0: no look
    defect_zoom: float  # enlargement of a defect that lies on no equipment, against the view that found it
    loose_defects: bool  # many defects lie on no equipment


class Review(BaseModel, frozen=True):
    """The second, lower threshold, and what it promises for new photos like the validation ones."""

    threshold: float  # a defect that scores this much sends its photo to review
    max_passed: float  # the expected share of defective photos that pass as clean is at most this
    photos: int  # the defective validation photos that it was calibrated on

    @property
    def percent(self) -> int:
        """`max_passed`, rounded up."""
        return math.ceil(self.max_passed * 100 - 1e-9)


class Familiarity(BaseModel, frozen=True):
    """The training photos' features, and how far from them a photo may lie."""

    max_distance: float = 0.0
    channels: int
    packed: str = Field(repr=False)  # `statistics` as float16, in base64

    @classmethod
    def from_statistics(cls, statistics: np.ndarray) -> Self:
        return cls(channels=statistics.shape[1], packed=b64encode(statistics.astype("<f2").tobytes()).decode())

    @property
    def statistics(self) -> np.ndarray:
        """[2+R,C]: each channel's mean and standard deviation, then R principal components."""
        return np.frombuffer(b64decode(self.packed), "<f2").reshape(-1, self.channels).astype(np.float32)


class Metadata(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    preset: str
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]  # of each class, in the training data's COCO files
    defect_classes: tuple[str, ...]  # those that make a photo defective
    thresholds: tuple[float, ...]  # a score for each class, chosen on validation photos
    size: tuple[int, int]  # input height and width
    stretch: bool  # photos are stretched to `size`, not letterboxed
    scale: float  # input pixels per photo pixel in training: the median, or that of the tiles
    score_floor: float
    nms_iou: float
    max_detections: int
    vote: bool = False  # each box is moved to the mean of those that NMS drops for it
    untrained_classes: tuple[str, ...] = ()  # these had no training box, so they are never detected
    zoom: Zoom | None = None
    views: Literal["whole", "closer", "tiled"] = "tiled"
    # `whole` holds for photos like the validation ones, which shrank to this scale. Larger ones get `large_views`.
    whole_scale: float = 1.0
    large_views: Literal["closer", "tiled"] = "tiled"
    review: Review | None = None
    familiarity: Familiarity | None = None
    threshold_origin: str = ""  # a sentence on how `thresholds` were chosen
    caution: str = ""  # shown wherever its results are

    @property
    def defects(self) -> tuple[str, ...]:
        """The defect classes; all, where none is named."""
        return self.defect_classes or self.classes

    @property
    def is_defect(self) -> list[bool]:
        return [name in self.defects for name in self.classes]

    @property
    def is_equipment(self) -> list[bool]:
        """For each class, whether it is one that the model can detect and that is no defect."""
        pairs = zip(self.classes, self.is_defect, strict=True)
        return [not is_defect and name not in self.untrained_classes for name, is_defect in pairs]


def default_metadata(config: Config, class_names: Sequence[str], defect_classes: Sequence[str] = ()) -> Metadata:
    """That of an untrained model, whose input size has been decided. By default every class is a defect."""
    assert config.model.size is not None
    return Metadata(
        preset=config.preset,
        classes=tuple(class_names),
        category_ids=tuple(range(1, len(class_names) + 1)),
        defect_classes=tuple(defect_classes or class_names),
        thresholds=(UNTUNED_THRESHOLD,) * len(class_names),
        size=config.model.size,
        stretch=config.stretch,
        scale=config.tiles.scale,
        **config.detect.model_dump(include={"score_floor", "nms_iou", "max_detections", "vote"}),
    )


def read_metadata(path: Path) -> Metadata:
    try:
        return parse_metadata(path.read_bytes(), path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Is this a model that tfdefect wrote?") from None


def parse_metadata(text: str | bytes, path: Path) -> Metadata:
    """Metadata from the JSON that was found in `path`."""
    try:
        return Metadata.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = "written by a newer tfdefect" if fault["loc"] == ("format_version",) else f"damaged ({fault['msg']})"
        raise UserError(f"{path}: {cause}") from None
