"""Labels as a file states them, before they are checked against the photos. Every reader returns these."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

Box = tuple[float, float, float, float]
UNLISTED = ""  # the split of a labelled photo that the data set's split lists leave out


class StatedObject(NamedTuple):
    name: str
    box: Box  # xyxy
    file: Path
    line: int | str | None = None
    ignore: bool = False
    crowd: bool = False
    area: float | None = None


@dataclass(slots=True)
class StatedPhoto:
    path: Path
    split: str
    label_file: Path
    objects: list[StatedObject] = field(default_factory=list)
    size: tuple[float, float] = (0, 0)  # (width, height); 0 where the label gives none
    relative: bool = False  # boxes are fractions of the size, not pixels
    id: int | str | None = None
    called: str = ""  # the path by which the label refers to the photo
    name: str | None = None  # for a photo that was stored inside its label file
    incomplete: bool = False  # a shape gave no box, so a photo with no other is not background


@dataclass
class StatedSet:
    photos: list[StatedPhoto] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # in declared order; other names follow alphabetically
    category_ids: dict[str, dict[str, int]] = field(default_factory=dict)  # split -> class name -> id

    def declare(self, split: str, names: dict[int, str]) -> None:
        """Add the classes that one split's label file lists, by their ids."""
        self.classes += names.values()
        self.category_ids.setdefault(split, {name: number for number, name in names.items()})


def box_around(points: Iterable[Sequence[float]]) -> Box:
    """The smallest box that holds some (x, y) points."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def box_around_line(points: Iterable[Sequence[float]]) -> Box | None:
    """The same for a line in pixels; None if it is level or upright, and so spans no area."""
    x0, y0, x1, y1 = box = box_around(points)
    return box if min(x1 - x0, y1 - y0) >= 1 else None


def box_around_turned(centre: Sequence[float], radii: Sequence[float], degrees: float, *, ellipse: bool = False) -> Box:
    """The smallest box that holds a rectangle or an ellipse with these half-sides, turned about its centre."""
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    parts = (radii[0] * cos, radii[1] * sin), (radii[0] * sin, radii[1] * cos)
    across, down = (math.hypot(*part) if ellipse else sum(part) for part in parts)
    return centre[0] - across, centre[1] - down, centre[0] + across, centre[1] + down
