"""CVAT for images 1.1. Boxes, polygons, lines, ellipses and masks become boxes."""

import re
from pathlib import Path

from tfdefect.datasets.labels import Box, RawLabels, RawObject, RawPhoto, line_box, polygon_box, rotated_box
from tfdefect.datasets.listing import Listing, infer_split
from tfdefect.datasets.parsing import Element, parse_flag, read_xml


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".xml", containing=rb"<annotations[\s>]")


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    for file in files:
        with listing.problems.catch(file):
            root = read_xml(file)
            if root is None or root.find("track") is not None:
                raise ValueError("holds video tracks; export it as 'CVAT for images'")
            raw.class_names += [(name.text or "").strip() for name in root.iterfind("meta//labels/label/name")]
            for image in root.iterchildren("image"):
                with listing.problems.catch(file, image.sourceline):
                    if photo := _parse_image(listing, file, image):
                        raw.photos.append(photo)
    return raw


def _parse_image(listing: Listing, file: Path, image: Element) -> RawPhoto | None:
    name, subset = image.attrib["name"], image.get("subset", "")
    split = infer_split(file.stem, listing.split_of_folder(file), subset)
    reference = f"{subset}/{name}" if subset else name
    path = listing.find_photo(reference, file, split) or listing.find_photo(name, file, listing.split_of_file(file))
    if path is None:
        listing.report_missing(name, file, image.sourceline)
        return None
    size = float(image.get("width", 0)), float(image.get("height", 0))
    photo = RawPhoto(path, split, file, size=size, reference=reference)
    for shape in image:
        with listing.problems.catch(file, shape.sourceline):
            if box := _shape_to_box(shape):
                attributes = shape.iterchildren("attribute")
                flags = {re.sub(r"[\W_]", "", item.get("name", "").lower()): item.text or "" for item in attributes}
                crowd, difficult = (parse_flag(flags.get(flag, "")) for flag in ("iscrowd", "difficult"))
                class_name = shape.attrib["label"].strip()
                photo.objects.append(RawObject(class_name, box, file, shape.sourceline, crowd or difficult, crowd))
            elif shape.tag != "tag":
                listing.skip_shape(photo, shape.tag, shape.sourceline)
    return photo


def _shape_to_box(shape: Element) -> Box | None:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    degrees = float(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            x0, y0, x1, y1 = numbers("xtl", "ytl", "xbr", "ybr")
            centre, radii = ((x0 + x1) / 2, (y0 + y1) / 2), ((x1 - x0) / 2, (y1 - y0) / 2)
            return rotated_box(centre, radii, degrees) if degrees else (x0, y0, x1, y1)
        case "ellipse":
            return rotated_box(numbers("cx", "cy"), numbers("rx", "ry"), degrees, ellipse=True)
        case "polygon" | "polyline":
            points = ([float(value) for value in point.split(",")] for point in shape.attrib["points"].split(";"))
            return polygon_box(points) if shape.tag == "polygon" else line_box(points)
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return left, top, left + width, top + height
    return None
