"""Pascal VOC: one XML file per photo, beside it or in a folder of its own, with or without `ImageSets/Main`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from lxml import etree
from lxml.builder import E

from tfdefect.datasets.labels import NO_SPLIT, RawLabels, RawObject, RawPhoto
from tfdefect.datasets.listing import Listing, head_matches, infer_split
from tfdefect.datasets.parsing import Element, parse_flag, read_text, read_xml
from tfdefect.errors import UserError
from tfdefect.media.photos import PHOTO_SUFFIXES
from tfdefect.records import Dataset, Photo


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
    path = listing.find_photo_by_stem(file, split, filename) or listing.find_photo(filename, file, split)
    if path is None:
        listing.report_missing(f"{file.stem}.*", file)
        return None
    photo = RawPhoto(path, split, file, reference=listing.name_of(file))
    if root is not None:
        width, height = (float(root.findtext(f"size/{side}", "").strip() or 0) for side in ("width", "height"))
        photo.size = width, height
        for element in root.iterchildren("object"):
            with listing.problems.catch(file, element.sourceline):
                photo.objects.append(_parse_object(element, file))
    return photo


def _parse_object(element: Element, file: Path) -> RawObject:
    fields = {child.tag: child for child in element}  # direct children only: a <part> has a name and a box too
    corners = {child.tag: child.text or "" for child in fields["bndbox"]}
    box = float(corners["xmin"]), float(corners["ymin"]), float(corners["xmax"]), float(corners["ymax"])
    difficult = "difficult" in fields and parse_flag(fields["difficult"].text or "")
    return RawObject((fields["name"].text or "").strip(), box, file, element.sourceline, ignore=difficult)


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
        corners = map(E, ("xmin", "ymin", "xmax", "ymax"), values)
        try:
            root.append(E.object(E.name(class_names[label]), E.difficult(str(int(ignore))), E.bndbox(*corners)))
        except ValueError as error:
            raise UserError(f"the class name {class_names[label]!r} cannot be written as XML") from error
    return root
