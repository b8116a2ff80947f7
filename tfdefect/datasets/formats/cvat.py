"""CVAT for images 1.1. Boxes, polygons, lines, ellipses and masks become boxes."""

import re
from pathlib import Path

from tfdefect.datasets.labels import (
    Box,
    StatedObject,
    StatedPhoto,
    StatedSet,
    box_around,
    box_around_line,
    box_around_turned,
)
from tfdefect.datasets.listing import Listing, split_named
from tfdefect.datasets.parsing import Element, parse_flag, read_xml


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".xml", containing=rb"<annotations[\s>]")


def read(listing: Listing, files: list[Path]) -> StatedSet:
    stated = StatedSet()
    for file in files:
        with listing.problems.reading(file):
            root = read_xml(file)
            if root is None or root.find("track") is not None:
                raise ValueError("holds video tracks; export it as 'CVAT for images'")
            stated.classes += [(name.text or "").strip() for name in root.iterfind("meta//labels/label/name")]
            for image in root.iterchildren("image"):
                with listing.problems.reading(file, image.sourceline):
                    if photo := _photo(listing, file, image):
                        stated.photos.append(photo)
    return stated


def _photo(listing: Listing, file: Path, image: Element) -> StatedPhoto | None:
    name, subset = image.attrib["name"], image.get("subset", "")
    split = split_named(file.stem, listing.split_of_folder(file), subset)
    called = f"{subset}/{name}" if subset else name
    path = listing.find_photo(called, file, split) or listing.find_photo(name, file, listing.split_of_file(file))
    if path is None:
        listing.report_missing(name, file, image.sourceline)
        return None
    photo = StatedPhoto(
        path, split, file, size=(float(image.get("width", 0)), float(image.get("height", 0))), called=called
    )
    for shape in image:
        with listing.problems.reading(file, shape.sourceline):
            if box := _box(shape):
                flags = {
                    re.sub(r"[\W_]", "", item.get("name", "").lower()): item.text or ""
                    for item in shape.iterchildren("attribute")
                }
                crowd, difficult = (parse_flag(flags.get(flag, "")) for flag in ("iscrowd", "difficult"))
                label = shape.attrib["label"].strip()
                photo.objects.append(StatedObject(label, box, file, shape.sourceline, crowd or difficult, crowd))
            elif shape.tag != "tag":
                listing.report_boxless(shape.tag, file, shape.sourceline)
                photo.incomplete = True
    return photo


def _box(shape: Element) -> Box | None:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    degrees = float(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            x0, y0, x1, y1 = numbers("xtl", "ytl", "xbr", "ybr")
            centre, radii = ((x0 + x1) / 2, (y0 + y1) / 2), ((x1 - x0) / 2, (y1 - y0) / 2)
            return box_around_turned(centre, radii, degrees) if degrees else (x0, y0, x1, y1)
        case "ellipse":
            return box_around_turned(numbers("cx", "cy"), numbers("rx", "ry"), degrees, ellipse=True)
        case "polygon" | "polyline":
            points = ([float(value) for value in point.split(",")] for point in shape.attrib["points"].split(";"))
            return box_around(points) if shape.tag == "polygon" else box_around_line(points)
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return left, top, left + width, top + height
    return None
