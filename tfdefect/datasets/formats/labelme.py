"""LabelMe: one JSON file per photo, which may embed the photo. Polygons, lines, circles and masks become boxes."""

import base64
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from tfdefect.cache import store_photo
from tfdefect.datasets.labels import RawLabels, RawObject, RawPhoto, numbers, refuse_rotation
from tfdefect.datasets.listing import Listing
from tfdefect.ops.shapes import line_box, polygon_box, rotated_box
from tfdefect.parsing import read_json

_AREAS, _LINES = ("rectangle", "polygon", "circle", "mask", "rotation", "oriented_rectangle"), ("line", "linestrip")


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".json", containing=rb'"(?:shapes|imagePath|imageData)"\s*:')


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    for file in files:
        with listing.problems.catch(file):
            content, split = read_json(file), listing.split_of_folder(file)
            names = listing.name_of(file.with_suffix("")), content.get("imagePath") or ""
            if content.get("imageData") and not any(listing.find_photo(name, file, split, names[1]) for name in names):
                path = store_photo(base64.b64decode(content["imageData"]))
                photo: RawPhoto | None = RawPhoto(path, split, file, name=f"{names[0]}.jpg")
            else:
                photo = listing.match(file, split, *names)
            if photo:
                width, height = numbers(content.get(side) or 0 for side in ("imageWidth", "imageHeight"))
                photo.size, photo.scope = (width, height), str(file.parent)
                _add_objects(listing, photo, content["shapes"])
                raw.photos.append(photo)
    return raw


def _add_objects(listing: Listing, photo: RawPhoto, shapes: list[dict[str, Any]]) -> None:
    """Polygons with the same label and `group_id` are the pieces of one object."""
    file, pieces = photo.label_file, defaultdict(list)
    for number, shape in enumerate(shapes, 1):
        with listing.problems.catch(file, entry := f"shape {number}"):
            kind, name = (shape.get("shape_type") or "polygon").strip().lower(), shape["label"].strip()
            points = list(map(numbers, shape["points"]))
            if kind not in _AREAS and not (kind in _LINES and line_box(points)):
                listing.skip_shape(photo, kind, entry)
                continue
            if len(points) < 3 and kind != "circle":  # more corners are already turned
                refuse_rotation(shape)
            box = rotated_box(points[0], [math.dist(*points)] * 2, 0) if kind == "circle" else polygon_box(points)
            ignore = bool(shape.get("difficult") or (shape.get("flags") or {}).get("difficult"))
            group = shape.get("group_id") if kind == "polygon" else None
            pieces[name, entry if group is None else group].append(RawObject(name, box, file, entry, ignore))
    photo.objects = [
        parts[0]._replace(box=polygon_box(corner for part in parts for corner in (part.box[:2], part.box[2:])))
        for parts in pieces.values()
    ]
