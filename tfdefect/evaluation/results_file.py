"""Reading a COCO results file: a JSON list with `image_id`, `category_id`, `bbox` and `score` for each detection."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from tfdefect.datasets.listing import infer_split, normalize_name
from tfdefect.errors import UserError
from tfdefect.ops.arrays import pairwise_iou
from tfdefect.parsing import read_json
from tfdefect.records import Detections, Photo

_Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
_Length = Annotated[float, Field(ge=0, le=1e7)]
_Readings = dict[str, np.ndarray]  # what a way to read the ids implies → each result's index by it, or -1


@dataclass(frozen=True, slots=True, config=ConfigDict(allow_inf_nan=False))
class _CocoResult:
    bbox: tuple[_Coordinate, _Coordinate, _Length, _Length]
    score: Annotated[float, Field(ge=0, le=1)]
    image_id: int | str | None = None
    category_id: int | None = None
    # Not part of COCO's format. They take precedence, as names survive renumbering.
    file_name: str | None = None
    category_name: str | None = None


class Results(NamedTuple):
    detections: list[Detections]  # for each photo
    class_names: tuple[str, ...]  # the labels', then any that only the results name


def read_results(
    path: Path, photos: Sequence[Photo], class_names: Sequence[str], category_ids: Sequence[int] | None
) -> Results:
    """Without `category_ids`, every result must give file and category names."""
    results = _parse_results(path)
    if category_ids is None and not all(result.file_name and result.category_name for result in results):
        raise UserError(
            f"{path}: ids are ambiguous across several data sets. Give each result a file_name and a category_name, "
            "or merge the data sets first with: tfdefect data convert"
        )
    boxes = np.array([result.bbox for result in results]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    if len(boxes) and boxes.max() <= 2:
        raise UserError(f"{path}: every bbox lies within 2 pixels of the corner; give pixels, not fractions")
    names = tuple(dict.fromkeys([*class_names, *filter(None, (result.category_name for result in results))]))
    photo_indices, other_photos = _photo_indices(path, results, photos)
    labels, other_labels = _labels(results, names, category_ids or ())
    found = Detections(boxes.astype(np.float32), np.array([one.score for one in results], np.float32), labels)
    _refuse_likelier_reading(path, photos, found, {"": photo_indices} | other_photos, {"": labels} | other_labels)
    if (labels < 0).any():
        number = int(labels.argmin())
        listed = ", ".join(f"{id} {name}" for id, name in zip(category_ids or (), class_names, strict=False))
        cause = f"the labels have no category {results[number].category_id}, only: {listed}"
        raise UserError(f"{path}: result {number + 1}: {cause}")
    return Results([found[rows] for rows in _rows_by_photo(found, photo_indices, len(photos))], names)


def _rows_by_photo(found: Detections, photo_indices: np.ndarray, num_photos: int) -> list[np.ndarray]:
    """The rows of each photo, best first. Those with the index -1 are left out."""
    order = np.lexsort((-found.scores, photo_indices))
    return np.split(order, np.searchsorted(photo_indices[order], np.arange(num_photos)))[1:]


def _refuse_likelier_reading(
    path: Path, photos: Sequence[Photo], found: Detections, photo_readings: _Readings, label_readings: _Readings
) -> None:
    """Ids can be valid and still mean something else. Then the boxes fit the labels far better when read that way.

    A reading's fit is the sum, over the labelled objects, of the best score that finds each. "" is the usual reading.
    """
    if len(photo_readings) == len(label_readings) == 1:
        return
    fits, labels = defaultdict[tuple[str, str], float](float), np.stack(list(label_readings.values()))
    for photo_reading, indices in photo_readings.items():
        for photo, rows in zip(photos, _rows_by_photo(found, indices, len(photos)), strict=True):
            hits = (pairwise_iou(np, photo.annotations.boxes, found.boxes[rows]) >= 0.5) * found.scores[rows]  # [G,D]
            for label_reading, read in zip(label_readings, labels[:, rows], strict=True):
                is_same = photo.annotations.labels[:, None] == read
                fits[photo_reading, label_reading] += (hits * is_same).max(axis=1, initial=0).sum()
    if fits[best := max(fits, key=fits.__getitem__)] > 2 * fits["", ""] + 1:
        raise UserError(
            f"{path}: its boxes fit the labels only if {' and '.join(filter(None, best))}. "
            "Correct the ids, or give each result a file_name and a category_name"
        )


def _parse_results(path: Path) -> list[_CocoResult]:
    content = read_json(path)
    if not isinstance(content, list):
        raise UserError(f"{path}: expected a JSON list of results, each with image_id, category_id, bbox and score")
    try:
        results = TypeAdapter(Annotated[list[_CocoResult], Field(fail_fast=True)]).validate_python(content)
    except ValidationError as error:
        first_error = error.errors()[0]
        index, *fields = first_error["loc"]
        field = fields[0] if fields else "entry"
        value = "" if first_error["type"] == "missing" else f", not {first_error['input']!r:.60}"
        raise UserError(f"{path}: result {int(index) + 1}: {field}: {first_error['msg']}{value}") from None
    has_file_names = all(result.file_name for result in results)
    for number, result in enumerate(results, 1):
        if result.image_id is None and not has_file_names:
            raise UserError(f"{path}: result {number}: needs an image_id, unless every result has a file_name")
        if result.category_id is None and not result.category_name:
            raise UserError(f"{path}: result {number}: needs a category_id or a category_name")
    return results


def _photo_indices(path: Path, results: Sequence[_CocoResult], photos: Sequence[Photo]) -> tuple[np.ndarray, _Readings]:
    """The whole file follows one scheme: file names, else the labels' ids, else file stems (as YOLO tools write)."""
    others = {}
    if all(result.file_name for result in results):
        field, keys = "file_name", [normalize_name(str(one.file_name)).replace("\\", "/") for one in results]
        parts = (list(map(normalize_name, photo.path.parts)) for photo in photos)
        known = _index_by_key(["/".join(path[start:]) for start in range(len(path))] for path in parts)
        stripped = {key: _strip_outer_folders(key, known, photos) for key in set(keys)}
        keys = [stripped[key] for key in keys]
    else:
        field, keys = "image_id", [_normalise_id(result.image_id) for result in results]
        known, stems = (
            _index_by_key([_normalise_id(p.id)] for p in photos),
            _index_by_key([_normalise_id(p.path.stem)] for p in photos),
        )
        if stems.keys() >= set(keys) and not known.keys() >= set(keys):
            known = stems
        elif stems != known and not stems.keys().isdisjoint(keys):
            others["image_id is the photo's file name, not the labels' id"] = np.array(
                [stems.get(key, [-1])[0] for key in keys]
            )
    for number, key in enumerate(keys, 1):
        if len(known.get(key, ())) != 1:
            cause = "fits several photos" if key in known else "is not a photo of this split. Is --split right?"
            raise UserError(f"{path}: result {number}: {field} {getattr(results[number - 1], field)!r} {cause}")
    return np.array([known[key][0] for key in keys], int), others


def _labels(results: list[_CocoResult], names: Sequence[str], ids: Sequence[int]) -> tuple[np.ndarray, _Readings]:
    """Each result's label, or -1; and its labels if the results number the classes in another way."""

    def read(numbers: Iterable[int]) -> np.ndarray:
        known: dict[int | str | None, int] = {name: label for label, name in enumerate(names)}
        known |= {number: label for label, number in enumerate(numbers)}
        return np.array([known.get(result.category_name or result.category_id, -1) for result in results], np.int32)

    usual, first, others = read(ids), min(ids, default=0), {}
    numberings = [[id + shift for id in ids] for shift in (1, -1)] + [
        range(start, start + len(ids)) for start in (0, 1)
    ]
    for numbers in numberings:
        if not np.array_equal(labels := read(numbers), usual):
            gaps = "" if list(numbers) in numberings[:2] else " without gaps"
            others[f"the results count classes from {min(numbers)}{gaps}, and the labels from {first}"] = labels
    return usual, others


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


def _normalise_id(image_id: int | str | None) -> str:
    """The same text for 42, "42" and the stem "000042"."""
    text = unicodedata.normalize("NFC", str(image_id))
    return (text.lstrip("0") or "0") if text.isdecimal() else text
