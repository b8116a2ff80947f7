"""Label Studio's full JSON export. Rectangles, polygons and ellipses become boxes."""

import math
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from tfdefect.datasets.labels import RawLabels, RawObject, RawPhoto, numbers
from tfdefect.datasets.listing import Listing
from tfdefect.datasets.problems import location
from tfdefect.ops.shapes import Box, polygon_box, rotated_box
from tfdefect.parsing import read_json

_SHAPES = ("rectangle", "polygon", "ellipse")
_GEOMETRY = {"x", "points", "vertices", "rle", "original_width"}


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".json", containing=rb'(?s)\A[^\[{]*\[\s*\{.*"(?:annotations|completions)"\s*:')


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    for file in files:
        with listing.problems.catch(file):
            split = listing.split_of_file(file)
            for index, task in enumerate(read_json(file), 1):
                with listing.problems.catch(file, entry := f"task {task.get('id', index)}"):
                    if photo := _parse_task(listing, file, split, task, entry):
                        raw.photos.append(photo)
    return raw


def _parse_task(listing: Listing, file: Path, split: str, task: dict[str, Any], entry: str) -> RawPhoto | None:
    done = [item for item in task.get("annotations", task.get("completions", [])) if not item.get("was_cancelled")]
    if not done:
        return None  # not annotated yet, so it is not background
    url = urlsplit(task["data"].get("image") or next(iter(task["data"].values())))
    name = parse_qs(url.query).get("d", [unquote(url.path)])[0]  # local storage: /data/local-files/?d=NAME
    if not (photo := listing.match(file, split, name, line=entry)):
        return None
    if len(done) > 1:
        warning = "Photos labelled more than once; the ground truth, or else the latest, is used"
        listing.problems.warn(warning, location(file, entry))
    chosen = max(reversed(done), key=lambda item: (bool(item.get("ground_truth")), item.get("updated_at") or ""))
    results = [result for result in chosen["result"] if result["type"] != "relation"]
    regions = [result for result in results if result["type"].removesuffix("labels") in _SHAPES]
    with listing.problems.catch(file, entry, photo.path.name):
        if len({(region.get("to_name"), region.get("item_index")) for region in regions}) > 1:
            raise ValueError("the task has shapes on several photos; export one photo a task")
        # With separate <Rectangle> and <Labels> tags, a region's class is in another result with the same id.
        names_by_id = {result.get("id"): result["value"]["labels"] for result in results if result["type"] == "labels"}
        for region in regions:
            kind, photo.relative = region["type"], True
            photo.size = float(region.get("original_width") or 0), float(region.get("original_height") or 0)
            box = _shape_to_box(kind.removesuffix("labels"), region["value"], photo.size)
            names = region["value"].get(kind) or names_by_id.get(region.get("id")) or [""]
            photo.objects += [RawObject(name.strip(), box, file, entry) for name in names]
        ids = {region.get("id", id(region)) for region in regions}  # a region's notes and choices repeat its shape
        for result in results:
            if result.get("id", id(result)) not in ids and _GEOMETRY & {*result, *result.get("value", ())}:
                listing.skip_shape(photo, result["type"], entry)
    return photo


def _shape_to_box(shape: str, value: dict[str, Any], size: tuple[float, float]) -> Box:
    """xyxy in fractions of the photo. Values are percentages, but rotation applies in pixels."""
    if shape == "polygon":
        return polygon_box((x / 100, y / 100) for x, y in map(numbers, value["points"]))
    sides = ("radiusX", "radiusY") if shape == "ellipse" else ("width", "height")
    x, y, across, down, degrees = numbers([*(value[key] for key in ("x", "y", *sides)), value.get("rotation") or 0])
    if degrees and not min(size) > 0:
        raise ValueError("a rotated shape needs original_width and original_height")
    width, height = size if degrees else (1, 1)
    x, y, radii = x * width, y * height, (across * width, down * height)
    if shape == "rectangle":  # (x, y) is the corner about which it rotates clockwise
        radii = radii[0] / 2, radii[1] / 2
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        x, y = x + radii[0] * cos - radii[1] * sin, y + radii[0] * sin + radii[1] * cos
    x0, y0, x1, y1 = rotated_box((x, y), radii, degrees, ellipse=shape == "ellipse")
    return x0 / width / 100, y0 / height / 100, x1 / width / 100, y1 / height / 100
