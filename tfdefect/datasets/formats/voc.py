"""Pascal VOC: one XML file per photo, beside it or in a folder of its own, with or without `ImageSets/Main`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from lxml import etree
from lxml.builder import E

from tfdefect.datasets.labels import NO_SPLIT, RawLabels, RawObject, RawPhoto, numbers, refuse_rotation
from tfdefect.datasets.listing import Listing, head_matches, infer_split
from tfdefect.errors import UserError
from tfdefect.media.photos import PHOTO_SUFFIXES
from tfdefect.ops.shapes import rotated_box, turn_box
from tfdefect.parsing import Element, parse_flag, read_text, read_xml
from tfdefect.records import Dataset, Photo

_BOXES = "bndbox", "robndbox"
# Objects, and other groups that hold coordinates, with no box in them.
_COORDINATE = "(.//*|.//@*)[starts-with(name(), 'x') or contains(name(), 'box') or contains(name(), 'point')]"
_UNREAD = etree.XPath(
    f"(.//object | *[not(self::object or self::bndbox or .//object)][{_COORDINATE}])[not(.//bndbox or .//robndbox)]"
)


def find(listing: Listing) -> list[Path]:
    files = listing.label_files(".xml")
    return files if any(head_matches(file, rb"<annotation[\s>/]") for file in files) else []


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw, image_sets = RawLabels(), _read_image_sets(listing)
    for file in files:
        with listing.problems.catch(file):
            if photo := _read_file(listing, file):
                # Without lists, skip the walk up the parents: it is slow over many files.
                if image_sets and (base := next((base for base in file.parents if base in image_sets), None)):
                    splits = image_sets[base].get(file.stem, [NO_SPLIT])
                    raw.photos += [replace(photo, split=split) for split in splits]
                else:
                    raw.photos.append(photo)
    return raw


def _read_file(listing: Listing, file: Path) -> RawPhoto | None:
    root, split = read_xml(file), listing.split_of_folder(file)
    if root is not None and root.tag != "annotation":
        return None
    filename = "" if root is None else root.findtext("filename", "").strip()
    # Renaming a photo and its label leaves <filename> stale, so the label file's own name comes first.
    if not (photo := listing.match(file, split, listing.name_of(file.with_suffix("")), filename)):
        return None
    photo.scope = str(file.parent)
    if root is not None:
        width, height = numbers(root.findtext(f"size/{side}", "").strip() or 0 for side in ("width", "height"))
        photo.size = width, height
        for element in root.iter(*_BOXES):  # at any depth, as tools wrap them in many ways
            if element.getparent().tag != "part":
                with listing.problems.catch(file, element.sourceline):
                    photo.objects.append(_parse_object(element, file))
        for element in _UNREAD(root):
            listing.skip_shape(photo, f"<{element.tag}> without a <bndbox>", element.sourceline)
    return photo


def _parse_object(element: Element, file: Path) -> RawObject:
    """From a <bndbox>, which CVAT may give a rotation, or from roLabelImg's <robndbox>, whose angle is in radians."""
    owner = element.getparent()
    fields, corners = ({child.tag: child.text or "" for child in parent} for parent in (owner, element))
    if element.tag == "robndbox":
        x, y, width, height, angle = numbers(corners[key] for key in ("cx", "cy", "w", "h", "angle"))
        box = rotated_box((x, y), (width / 2, height / 2), math.degrees(angle))
    else:
        refuse_rotation(fields | corners)
        x0, y0, x1, y1 = numbers(corners[key] for key in ("xmin", "ymin", "xmax", "ymax"))
        degrees = "attributes" in fields and owner.findtext("attributes/*[name='rotation']/value")
        box = turn_box((x0, y0, x1, y1), *numbers([degrees or 0]))
    return RawObject(fields["name"].strip(), box, file, element.sourceline, parse_flag(fields.get("difficult", "")))


def _read_image_sets(listing: Listing) -> dict[Path, dict[str, list[str]]]:
    """For each folder with `ImageSets`, such as VOC2007 and VOC2012: each photo's splits, by its stem."""
    image_sets: dict[Path, dict[str, list[str]]] = defaultdict(dict)
    for file in sorted(listing.files(".txt"), key=lambda file: file.stem.lower() == "trainval"):
        folder = file.parent.parent if file.parent.name == "Main" else file.parent
        # Lists such as `aeroplane_train.txt` are for classification.
        if folder.name != "ImageSets" or "_" in file.stem or (split := infer_split(file.stem)) == "all":
            continue
        lists = image_sets[folder.parent]
        for line in filter(None, map(str.strip, read_text(file).splitlines())):
            entry = Path(line.replace("\\", "/"))
            splits = lists.setdefault(entry.stem if entry.suffix.lower() in PHOTO_SUFFIXES else entry.name, [])
            if split not in splits and not (splits and file.stem.lower() == "trainval"):
                splits.append(split)
    return {base: lists for base, lists in image_sets.items() if lists}


def write(folder: Path, dataset: Dataset) -> dict[str, Path]:
    for split, photos in dataset.splits.items():
        (folder / split).mkdir(parents=True)
        for photo in photos:
            content = etree.tostring(_to_xml(photo, dataset.classes), encoding="utf-8", pretty_print=True)
            (folder / split / photo.name).with_suffix(".xml").write_bytes(content)
    return {split: folder / split for split in dataset.splits}


def _to_xml(photo: Photo, class_names: Sequence[str]) -> Element:
    size = E.size(E.width(str(photo.width)), E.height(str(photo.height)), E.depth("3"))
    root, objects = E.annotation(E.filename(photo.name), size), photo.annotations
    for box, label, ignore in zip(objects.boxes, objects.labels, objects.ignore, strict=True):
        values = (np.format_float_positional(value, trim="-") for value in box)
        corners = map(E, ("xmin", "ymin", "xmax", "ymax"), values, strict=True)
        try:
            root.append(E.object(E.name(class_names[label]), E.difficult(str(int(ignore))), E.bndbox(*corners)))
        except ValueError as error:
            raise UserError(f"the class name {class_names[label]!r} cannot be written as XML") from error
    return root
