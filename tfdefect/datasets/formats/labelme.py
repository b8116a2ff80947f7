"""LabelMe: one JSON file per photo, which may embed the photo. Polygons, lines, circles and masks become boxes."""

import base64
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from tfdefect.cache import store_photo
from tfdefect.datasets.labels import RawLabels, RawObject, RawPhoto, line_box, polygon_box, rotated_box
from tfdefect.datasets.listing import Listing
from tfdefect.datasets.parsing import read_json

_POINTS, _LINES = ("point", "points"), ("line", "linestrip")


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".json", containing=rb'"(?:shapes|imagePath|imageData)"\s*:')


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    for file in files:
        with listing.problems.catch(file):
            content, split = read_json(file), listing.split_of_folder(file)
            filename, name = content.get("imagePath") or "", None
            path = listing.find_photo_by_stem(file, split, filename) or listing.find_photo(filename, file, split)
            if path is None and content.get("imageData"):
                path = store_photo(base64.b64decode(content["imageData"]))
                name = listing.name_of(file.with_suffix(".jpg"))
            if path is None:
                listing.report_missing(filename, file)
                continue
            size = float(content.get("imageWidth") or 0), float(content.get("imageHeight") or 0)
            photo = RawPhoto(path, split, file, size=size, reference=listing.name_of(file), name=name)
            _add_objects(listing, photo, content["shapes"])
            raw.photos.append(photo)
    return raw


def _add_objects(listing: Listing, photo: RawPhoto, shapes: list[dict[str, Any]]) -> None:
    """Polygons with the same label and `group_id` are the pieces of one object."""
    file, pieces = photo.label_file, defaultdict(list)
    for number, shape in enumerate(shapes, 1):
        with listing.problems.catch(file, entry := f"shape {number}"):
            kind, name = shape.get("shape_type") or "polygon", shape["label"].strip()
            points = [(float(x), float(y)) for x, y in shape["points"]]
            if kind in _POINTS or (kind in _LINES and not line_box(points)):
                listing.skip_shape(photo, kind, entry)
                continue
            box = rotated_box(points[0], [math.dist(*points)] * 2, 0) if kind == "circle" else polygon_box(points)
            ignore = bool(shape.get("difficult") or (shape.get("flags") or {}).get("difficult"))
            group = shape.get("group_id") if kind == "polygon" else None
            pieces[name, entry if group is None else group].append(RawObject(name, box, file, entry, ignore))
    photo.objects = [
        parts[0]._replace(box=polygon_box(corner for part in parts for corner in (part.box[:2], part.box[2:])))
        for parts in pieces.values()
    ]
