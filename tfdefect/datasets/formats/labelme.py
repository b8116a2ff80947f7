"""LabelMe: a JSON file a photo, which may hold the photo itself. Polygons, lines, circles and masks become boxes."""

import base64
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from tfdefect.cache import store_photo
from tfdefect.datasets.labels import (
    StatedObject,
    StatedPhoto,
    StatedSet,
    box_around,
    box_around_line,
    box_around_turned,
)
from tfdefect.datasets.listing import Listing
from tfdefect.datasets.parsing import read_json

_POINTS, _LINES = ("point", "points"), ("line", "linestrip")


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".json", containing=rb'"(?:shapes|imagePath|imageData)"\s*:')


def read(listing: Listing, files: list[Path]) -> StatedSet:
    stated = StatedSet()
    for file in files:
        with listing.problems.reading(file):
            content, split = read_json(file), listing.split_of_folder(file)
            stated_name, name = content.get("imagePath") or "", None
            path = listing.photo_named_like(file, split, stated_name) or listing.find_photo(stated_name, file, split)
            if path is None and content.get("imageData"):
                path, name = (
                    store_photo(base64.b64decode(content["imageData"])),
                    listing.name_of(file.with_suffix(".jpg")),
                )
            if path is None:
                listing.report_missing(stated_name, file)
                continue
            size = float(content.get("imageWidth") or 0), float(content.get("imageHeight") or 0)
            photo = StatedPhoto(path, split, file, size=size, called=listing.name_of(file), name=name)
            _add_objects(listing, photo, content["shapes"])
            stated.photos.append(photo)
    return stated


def _add_objects(listing: Listing, photo: StatedPhoto, shapes: list[dict[str, Any]]) -> None:
    """Polygons with the same label and `group_id` are the pieces of one object."""
    file, pieces = photo.label_file, defaultdict(list)
    for number, shape in enumerate(shapes, 1):
        with listing.problems.reading(file, entry := f"shape {number}"):
            kind, name = shape.get("shape_type") or "polygon", shape["label"].strip()
            points = [(float(x), float(y)) for x, y in shape["points"]]
            if kind in _POINTS or (kind in _LINES and not box_around_line(points)):
                listing.report_boxless(kind, file, entry)
                photo.incomplete = True
                continue
            box = box_around_turned(points[0], [math.dist(*points)] * 2, 0) if kind == "circle" else box_around(points)
            ignore = bool(shape.get("difficult") or (shape.get("flags") or {}).get("difficult"))
            group = shape.get("group_id") if kind == "polygon" else None
            pieces[name, entry if group is None else group].append(StatedObject(name, box, file, entry, ignore))
    photo.objects = [
        parts[0]._replace(box=box_around(corner for part in parts for corner in (part.box[:2], part.box[2:])))
        for parts in pieces.values()
    ]
