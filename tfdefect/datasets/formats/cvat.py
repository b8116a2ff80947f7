"""CVAT for images 1.1. Boxes, polygons, lines, ellipses and masks become boxes."""

import re
from pathlib import Path

from tfdefect.datasets.labels import RawLabels, RawObject, RawPhoto, numbers
from tfdefect.datasets.listing import Listing, infer_split
from tfdefect.ops.shapes import Box, line_box, polygon_box, rotated_box, turn_box
from tfdefect.parsing import Element, parse_flag, read_xml


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".xml", containing=rb"<annotations[\s>]")


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    for file in files:
        with listing.problems.catch(file):
            root = read_xml(file)
            if root is None or root.find("track") is not None:
                raise ValueError("holds video tracks; export it as 'CVAT for images'")
            names = [(name.text or "").strip() for name in root.iterfind("meta//labels/label/name")]
            raw.class_names, raw.declared[str(file)] = raw.class_names + names, set(names)
            drawn = {shape.get("label") for shape in root.iterfind(".//image/*") if shape.tag != "tag"}
            for image in root.iter("image"):
                with listing.problems.catch(file, image.sourceline, image.get("name")):
                    if photo := _parse_image(listing, file, image, drawn):
                        raw.photos.append(photo)
    return raw


def _parse_image(listing: Listing, file: Path, image: Element, drawn: set[str]) -> RawPhoto | None:
    """A tag of a class that is `drawn` elsewhere says that the photo shows one, but not where."""
    name, subset = image.attrib["name"], image.get("subset", "")
    split, reference = infer_split(file.stem, listing.split_of_folder(file), subset), f"{subset}/{name}".lstrip("/")
    folder_split = split if listing.find_photo(reference, file, split) else listing.split_of_file(file)
    if not (photo := listing.match(file, folder_split, reference, name, line=image.sourceline)):
        return None
    width, height = numbers(image.get(side, 0) for side in ("width", "height"))
    photo.split, photo.size = split, (width, height)
    shapes = image.xpath("*[not(self::tag)]")
    for shape in image:
        with listing.problems.catch(file, shape.sourceline, name):
            if box := _shape_to_box(shape):
                attributes = shape.iterchildren("attribute")
                flags = {re.sub(r"[\W_]", "", item.get("name", "").lower()): item.text or "" for item in attributes}
                crowd, difficult = (parse_flag(flags.get(flag, "")) for flag in ("iscrowd", "difficult"))
                class_name = shape.attrib["label"].strip()
                photo.objects.append(RawObject(class_name, box, file, shape.sourceline, crowd or difficult, crowd))
            elif shape.tag != "tag" or shape.get("label") in drawn - {one.get("label") for one in shapes}:
                listing.skip_shape(photo, shape.tag, shape.sourceline)
    return photo


def _shape_to_box(shape: Element) -> Box | None:
    def values(*names: str) -> list[float]:
        return numbers(shape.attrib[name] for name in names)

    (degrees,) = numbers([shape.get("rotation") or 0])
    match shape.tag:
        case "box":
            x0, y0, x1, y1 = values("xtl", "ytl", "xbr", "ybr")
            return turn_box((x0, y0, x1, y1), degrees)
        case "ellipse":
            return rotated_box(values("cx", "cy"), values("rx", "ry"), degrees, ellipse=True)
        case "polygon" | "polyline":
            points = (numbers(point.split(",")) for point in shape.attrib["points"].split(";"))
            return polygon_box(points) if shape.tag == "polygon" else line_box(points)
        case "mask":
            left, top, width, height = values("left", "top", "width", "height")
            return left, top, left + width, top + height
    return None
