"""What every reader returns: labels as written in the files, not yet validated against the photos."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tfdefect.ops.shapes import Box

NO_SPLIT = ""  # the split of a labelled photo that the data set's split lists leave out
MAX_FRACTION = 1.5  # a box may overshoot its photo a little; beyond this, the values are pixels
ROTATION_FIELDS = "rotation", "angle", "theta"


class RawObject(NamedTuple):
    class_name: str
    box: Box
    file: Path
    line: int | str | None = None
    ignore: bool = False
    crowd: bool = False
    area: float | None = None


@dataclass(slots=True)
class RawPhoto:
    path: Path
    split: str
    label_file: Path
    objects: list[RawObject] = field(default_factory=list)
    size: tuple[float, float] = (0, 0)  # (width, height); 0 where the label gives none
    relative: bool = False  # boxes are fractions of the size, not pixels
    id: int | str | None = None
    reference: str = ""  # the path by which the label refers to the photo
    name: str | None = None  # for a photo that was stored inside its label file
    incomplete: bool = False  # a label was not read, so the photo is not background even if it has no box
    scope: str = ""  # the label file, or the folder of a format with a file a photo: what one export wrote


@dataclass
class RawLabels:
    photos: list[RawPhoto] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)  # in declared order; undeclared ones are added later
    category_ids: dict[str, dict[str, int]] = field(default_factory=dict)  # split -> class name -> id
    declared: dict[str, set[str]] = field(default_factory=dict)  # scope -> the classes that it lists

    def add_categories(self, split: str, names: dict[int, str]) -> None:
        """Add the classes that one split's label file lists, by their ids."""
        self.class_names += names.values()
        self.category_ids.setdefault(split, {name: number for number, name in names.items()})


def numbers(values: Iterable[Any]) -> list[float]:
    try:
        return list(map(float, values))
    except ValueError as error:
        raise ValueError(f"{str(error).partition(': ')[2]:.40} is not a number") from None


def refuse_rotation(fields: Mapping[str, Any]) -> None:
    """For the fields that a reader has no use for. Tools differ in an angle's unit and pivot, so none is guessed."""
    for key in fields.keys() & ROTATION_FIELDS:
        if re.fullmatch(r"[^a-z]*[1-9][^a-z]*", str(fields[key])):  # a number, and not 0
            raise ValueError(f"a box with {key} {fields[key]}, which this format does not define; export polygons")
