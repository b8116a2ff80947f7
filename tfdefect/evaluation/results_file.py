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
from tfdefect.evaluation.misreading import likelier_reading, rows_by_photo
from tfdefect.parsing import read_json
from tfdefect.records import Detections, Photo

_Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
_Length = Annotated[float, Field(ge=0, le=1e7)]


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
    xywh = np.array([result.bbox for result in results]).reshape(-1, 4)
    boxes = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
    if len(boxes) and boxes.max() <= 2:
        raise UserError(f"{path}: every bbox lies within 2 pixels of the corner; give pixels, not fractions")
    names = tuple(dict.fromkeys([*class_names, *filter(None, (result.category_name for result in results))]))
    photo_indices, other_photos = _photo_indices(path, results, photos)
    known: dict[int | str | None, int] = {name: label for label, name in enumerate(names)}
    known |= {number: label for label, number in enumerate(category_ids or ())}
    keys = [result.category_name or result.category_id for result in results]
    labels = np.array([known.get(key, -1) for key in keys], np.int32)
    found = Detections(boxes.astype(np.float32), np.array([one.score for one in results], np.float32), labels)

    readings = {"": (photo_indices, boxes)} | {words: (indices, boxes) for words, indices in other_photos.items()}
    readings["each bbox is xmin, ymin, xmax, ymax"] = photo_indices, xywh
    readings["each bbox starts with its centre"] = photo_indices, boxes - np.tile(xywh[:, 2:], 2) / 2
    if cause := likelier_reading(photos, readings, found.scores, keys, labels, names, category_ids or ()):
        raise UserError(f"{path}: its boxes fit the labels only if {cause}. Correct the file")
    if (labels < 0).any():
        number = int(labels.argmin())
        listed = ", ".join(f"{id} {name}" for id, name in zip(category_ids or (), class_names, strict=False))
        raise UserError(f"{path}: result {number + 1}: the labels have no category {keys[number]}, only: {listed}")
    return Results([found[rows] for rows in rows_by_photo(found.scores, photo_indices, len(photos))], names)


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


def _photo_indices(
    path: Path, results: Sequence[_CocoResult], photos: Sequence[Photo]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The whole file follows one scheme: file names, else the labels' ids, else file stems (as YOLO tools write).

    Also gives the indices, or -1, by other ways to read the ids.
    """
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
        else:
            others["image_id is the photo's file name, not the labels' id"] = [stems.get(key, [-1])[0] for key in keys]
        for shift in (-1, 1):
            shifted = (str(int(key) - shift) if key.isdecimal() else "" for key in keys)
            others[f"image_id is off by {shift:+}"] = [known.get(key, [-1])[0] for key in shifted]
    for number, key in enumerate(keys, 1):
        if len(known.get(key, ())) != 1:
            cause = "fits several photos" if key in known else "is not a photo of this split. Is --split right?"
            raise UserError(f"{path}: result {number}: {field} {getattr(results[number - 1], field)!r} {cause}")
    return np.array([known[key][0] for key in keys], int), {
        words: np.array(rows, int) for words, rows in others.items()
    }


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
