"""Labels as a file states them, before they are checked against the photos. Every reader returns these."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

Box = tuple[float, float, float, float]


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
    name: str | None = None  # for a photo that was stored inside its label file


@dataclass
class StatedSet:
    photos: list[StatedPhoto] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # in declared order; other names follow alphabetically
    category_ids: dict[str, dict[str, int]] = field(default_factory=dict)  # split -> class name -> id


def box_around(points: Iterable[Sequence[float]]) -> Box:
    """The smallest box that holds some (x, y) points."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
