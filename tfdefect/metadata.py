"""What a trained model needs beside its weights. Every export carries it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from tfdefect.errors import UserError

SAVED_MODEL_METADATA = "assets.extra/tfdefect.json"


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


def default_defect_classes(classes: tuple[str, ...]) -> tuple[str, ...]:
    """The defect classes where nobody names them: every class but the insulator, unless that is the only one."""
    return tuple(name for name in classes if name.casefold() not in ("insulator", "insulators")) or classes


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
