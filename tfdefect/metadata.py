"""What a trained model needs beside its weights. Every export carries it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from tfdefect.config import Config
from tfdefect.config.base import nearest
from tfdefect.errors import UserError

SAVED_MODEL_METADATA = "assets.extra/tfdefect.json"
# Where validation says nothing about a class, err towards a second look rather than a missed defect.
UNTUNED_THRESHOLD = 0.1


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


def default_metadata(config: Config, class_names: Sequence[str]) -> Metadata:
    """That of an untrained model, whose input size has been decided."""
    assert config.model.size is not None
    return Metadata(
        preset=config.preset,
        classes=tuple(class_names),
        category_ids=tuple(range(1, len(class_names) + 1)),
        defect_classes=defect_classes_of(config, class_names),
        thresholds=(UNTUNED_THRESHOLD,) * len(class_names),
        size=config.model.size,
        stretch=config.stretch,
        scale=config.tiles.scale,
        **config.detect.model_dump(include={"score_floor", "nms_iou", "max_detections", "vote"}),
    )


def defect_classes_of(config: Config, class_names: Sequence[str]) -> tuple[str, ...]:
    for name in config.detect.defect_classes or ():
        if name not in class_names:
            suggestion = nearest(name, list(class_names))
            raise UserError(f"detect.defect_classes: no class '{name}'. Did you mean '{suggestion}'?")
    return config.detect.defect_classes or default_defect_classes(tuple(class_names))


def default_defect_classes(class_names: tuple[str, ...]) -> tuple[str, ...]:
    """The defect classes where nobody names them: every class but the insulator, unless that is the only one."""
    return tuple(name for name in class_names if name.casefold() not in ("insulator", "insulators")) or class_names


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
