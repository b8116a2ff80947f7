"""Reading a COCO results file: a JSON list with `image_id`, `category_id`, `bbox` and `score` for each detection."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from tfdefect.datasets.listing import infer_split
from tfdefect.datasets.parsing import read_json
from tfdefect.errors import UserError
from tfdefect.records import Detections, Photo

_Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
_Length = Annotated[float, Field(ge=0, le=1e7)]


@dataclass(frozen=True, slots=True, config=ConfigDict(allow_inf_nan=False))
class _CocoResult:
    image_id: int | str
    category_id: int
    bbox: tuple[_Coordinate, _Coordinate, _Length, _Length]
    score: Annotated[float, Field(ge=0, le=1)]
    # Not part of COCO's format. They take precedence, as names survive renumbering.
    file_name: str | None = None
    category_name: str | None = None


def read_results(
    path: Path, photos: Sequence[Photo], class_names: Sequence[str], category_ids: Sequence[int] | None
) -> list[Detections]:
    """One `Detections` for each photo. Without `category_ids`, every result must give file and category names."""
    results = _parse_results(path)
    if category_ids is None and not all(result.file_name and result.category_name for result in results):
        raise UserError(
            f"{path}: ids are ambiguous across several data sets. Give each result a file_name and a category_name, "
            "or merge the data sets first with: tfdefect data convert"
        )
    photo_indices = _photo_indices(path, results, photos)
    labels = _labels(path, results, class_names, category_ids or ())
    boxes = np.array([result.bbox for result in results]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    if len(boxes) and boxes.max() <= 2:
        raise UserError(f"{path}: every bbox lies within 2 pixels of the corner; give pixels, not fractions")
    scores = np.array([result.score for result in results], np.float32)
    order = np.lexsort((-scores, photo_indices))
    detections = Detections(boxes.astype(np.float32), scores, np.array(labels, np.int32))
    return [
        detections[rows] for rows in np.split(order, np.searchsorted(photo_indices[order], np.arange(1, len(photos))))
    ]


def _parse_results(path: Path) -> list[_CocoResult]:
    content = read_json(path)
    if not isinstance(content, list):
        raise UserError(f"{path}: expected a JSON list of results, each with image_id, category_id, bbox and score")
    try:
        return TypeAdapter(Annotated[list[_CocoResult], Field(fail_fast=True)]).validate_python(content)
    except ValidationError as error:
        first_error = error.errors()[0]
        index, *fields = first_error["loc"]
        field = fields[0] if fields else "entry"
        value = "" if first_error["type"] == "missing" else f", not {first_error['input']!r:.60}"
        raise UserError(f"{path}: result {int(index) + 1}: {field}: {first_error['msg']}{value}") from None


def _photo_indices(path: Path, results: Sequence[_CocoResult], photos: Sequence[Photo]) -> np.ndarray:
    """The whole file follows one scheme: file names, else the labels' ids, else file stems (as YOLO tools write)."""
    if all(result.file_name for result in results):
        field, keys = "file_name", [str(result.file_name).replace("\\", "/") for result in results]
        known = _index_by_key(("/".join(p.path.parts[start:]) for start in range(len(p.path.parts))) for p in photos)
        keys = [_strip_outer_folders(key, known, photos) for key in keys]
    else:
        field, keys = "image_id", [_normalise_id(result.image_id) for result in results]
        known, stems = (
            _index_by_key([_normalise_id(p.id)] for p in photos),
            _index_by_key([_normalise_id(p.path.stem)] for p in photos),
        )
        if not known.keys() >= set(keys) and stems.keys() >= set(keys):
            known = stems
    for number, key in enumerate(keys, 1):
        if len(known.get(key, ())) != 1:
            cause = "fits several photos" if key in known else "is not a photo of this split. Is --split right?"
            raise UserError(f"{path}: result {number}: {field} {key!r} {cause}")
    return np.array([known[key][0] for key in keys], int)


def _labels(
    path: Path, results: list[_CocoResult], class_names: Sequence[str], category_ids: Sequence[int]
) -> list[int]:
    known: dict[int | str, int] = {name: label for label, name in enumerate(class_names)}
    known.update((id, label) for label, id in enumerate(category_ids))
    keys = [result.category_name or result.category_id for result in results]
    for number, key in enumerate(keys, 1):
        if key not in known:
            listed = ", ".join(f"{id} {name}" for id, name in zip(category_ids, class_names, strict=False))
            listed = listed or ", ".join(class_names)
            raise UserError(f"{path}: result {number}: the labels have no category {key!r}, only: {listed}")
    return [known[key] for key in keys]


def _index_by_key(keys_per_photo: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    indices = defaultdict(list)
    for index, keys in enumerate(keys_per_photo):
        for key in keys:
            indices[key].append(index)
    return dict(indices)


def _strip_outer_folders(name: str, known: Mapping[str, list[int]], photos: Sequence[Photo]) -> str:
    """`name` without the folders above the data set, which may differ between computers.

    Cameras reuse file names, so the photo's folder, its path within the data set and its split must agree.
    """
    parts = name.removeprefix("./").split("/")
    for start in range(max(len(parts) - 1, 1)):
        if (suffix := "/".join(parts[start:])) in known:
            photo, length = photos[known[suffix][0]], len(parts) - start
            splits = {infer_split(*parts[:start][-1:]), infer_split(*photo.path.parts[:-length][-1:])} - {"all"}
            return suffix if not start or (length > photo.name.count("/") and len(splits) < 2) else name
    return name


def _normalise_id(image_id: int | str) -> str:
    """The same text for 42, "42" and the stem "000042"."""
    text = str(image_id)
    return (text.lstrip("0") or "0") if text.isdecimal() else text
