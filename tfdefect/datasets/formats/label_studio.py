"""Label Studio's full JSON export. Rectangles, polygons and ellipses become boxes."""

import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from tfdefect.datasets.labels import Box, StatedObject, StatedPhoto, StatedSet, box_around, box_around_turned
from tfdefect.datasets.listing import Listing
from tfdefect.datasets.parsing import read_json
from tfdefect.datasets.problems import place

_SHAPES = ("rectangle", "polygon", "ellipse")
_REGION_NOTES = ("labels", "choices", "textarea", "rating", "number", "taxonomy")  # these repeat their region's shape
_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]*$)")


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".json", containing=rb'(?s)\A[^\[{]*\[\s*\{.*"(?:annotations|completions)"\s*:')


def read(listing: Listing, files: list[Path]) -> StatedSet:
    stated = StatedSet()
    for file in files:
        with listing.problems.reading(file):
            split = listing.split_of_file(file)
            for index, task in enumerate(read_json(file), 1):
                with listing.problems.reading(file, entry := f"task {task.get('id', index)}"):
                    if photo := _photo(listing, file, split, task, entry):
                        stated.photos.append(photo)
    return stated


def _photo(listing: Listing, file: Path, split: str, task: dict[str, Any], entry: str) -> StatedPhoto | None:
    done = [item for item in task.get("annotations", task.get("completions", [])) if not item.get("was_cancelled")]
    if not done:
        return None  # nobody has looked at it, so it is not background
    address = urlsplit(task["data"].get("image") or next(iter(task["data"].values())))
    name = parse_qs(address.query).get("d", [unquote(address.path)])[0]  # local storage: /data/local-files/?d=NAME
    uploaded = _UPLOAD_PREFIX.sub("", name)
    path = (
        listing.find_photo(name, file, split)
        or listing.find_photo(uploaded, file, split)
        or listing.photo_uploaded_as(uploaded, file, split)
    )
    if path is None:
        listing.report_missing(name, file, entry)
        return None
    if len(done) > 1:
        listing.problems.warn(
            "Photos labelled more than once; the ground truth, or else the latest, is used", place(file, entry)
        )
    results = max(reversed(done), key=lambda item: (bool(item.get("ground_truth")), item.get("updated_at") or ""))[
        "result"
    ]

    photo = StatedPhoto(path, split, file, relative=True, called=name)
    # With separate <Rectangle> and <Labels> tags, a region's class is in another result with the same id.
    labels = {result.get("id"): result["value"]["labels"] for result in results if result["type"] == "labels"}
    for result in results:
        kind = result["type"]
        if (shape := kind.removesuffix("labels")) in _SHAPES:
            photo.size = float(result.get("original_width") or 0), float(result.get("original_height") or 0)
            box = _box(shape, result["value"], photo.size)
            names = result["value"].get(kind) or labels.get(result.get("id")) or [""]
            photo.objects += [StatedObject(name.strip(), box, file, entry) for name in names]
        elif result["value"].keys() & {"x", "points", "vertices", "rle"} and kind not in _REGION_NOTES:
            listing.report_boxless(kind, file, entry)
            photo.incomplete = True
    return photo


def _box(shape: str, value: dict[str, Any], size: tuple[float, float]) -> Box:
    """In fractions of the photo. Values are percentages, but shapes turn in pixels."""
    if shape == "polygon":
        return box_around((float(x) / 100, float(y) / 100) for x, y in value["points"])
    degrees = float(value.get("rotation") or 0)
    if degrees and not min(size) > 0:
        raise ValueError("a rotated shape needs original_width and original_height")
    width, height = size if degrees else (1, 1)
    x, y = float(value["x"]) * width, float(value["y"]) * height
    if shape == "ellipse":
        radii = float(value["radiusX"]) * width, float(value["radiusY"]) * height
    else:  # (x, y) is the corner about which the rectangle turns clockwise
        radii = float(value["width"]) * width / 2, float(value["height"]) * height / 2
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        x, y = x + radii[0] * cos - radii[1] * sin, y + radii[0] * sin + radii[1] * cos
    x0, y0, x1, y1 = box_around_turned((x, y), radii, degrees, ellipse=shape == "ellipse")
    return x0 / width / 100, y0 / height / 100, x1 / width / 100, y1 / height / 100
