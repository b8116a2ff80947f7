"""COCO JSON, in the official layout (`annotations/instances_val2017.json`) or beside its photos, as from Roboflow."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfdefect.datasets.labels import RawLabels, RawObject, RawPhoto, numbers, refuse_rotation
from tfdefect.datasets.listing import Listing, head_matches
from tfdefect.ops.shapes import turn_box
from tfdefect.parsing import read_json
from tfdefect.records import Dataset, Photo, with_unique_ids

# A JSON object (a results file is a list) with one of COCO's own keys.
_SIGNATURE = rb'(?s)\A[^\[{]*\{.*"(?:file_name|supercategory|category_id|iscrowd|segmentation)"\s*:'
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


def find(listing: Listing) -> list[Path]:
    files = [file for file in listing.label_files(".json") if listing.file or not file.name.startswith(_OTHER_TASKS)]
    return [file for file in files if file.name == "_annotations.coco.json" or head_matches(file, _SIGNATURE)]


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    for file in sorted(files, key=lambda file: listing.split_of_file(file) != "train"):
        with listing.problems.catch(file):
            _read_file(listing, file, raw)
    return raw


def _read_file(listing: Listing, file: Path, raw: RawLabels) -> None:
    content, split = read_json(file), listing.split_of_file(file)
    names = _class_names(content)
    raw.add_categories(split, names)
    raw.declared[str(file)] = set(names.values())

    photos: dict[str, RawPhoto | None] = {}
    for index, image in enumerate(content["images"]):
        with listing.problems.catch(file, entry := f"image {image.get('id', index)}, {image.get('file_name')}"):
            if str(image_id := _parse_id(image["id"])) in photos:
                raise ValueError("two images have this id")
            photos[str(image_id)] = None
            if photo := listing.match(file, split, image["file_name"], line=f"image {image_id}"):
                width, height = numbers(image.get(side) or 0 for side in ("width", "height"))
                photos[str(image_id)], photo.size, photo.id = photo, (width, height), image_id

    strays = set()
    for index, annotation in enumerate(content["annotations"]):
        with listing.problems.catch(file, entry := f"annotation {annotation.get('id', index)}"):
            if (key := str(_parse_id(annotation["image_id"]))) not in photos:
                listing.report_missing(f"image_id {key} is not among the images", file, entry)
                strays.add(key)
            elif photo := photos[key]:
                with listing.problems.catch(file, f"{entry} of {photo.reference}"):
                    photo.objects.append(_parse_annotation(annotation, names, file, entry))
    for photo in filter(None, photos.values()):
        photo.incomplete = not strays.isdisjoint((photo.path.name, photo.path.stem))
        raw.photos.append(photo)


def _parse_id(value: Any) -> int | str:
    """Tools that go through a data frame write the id 7 as 7.0."""
    if isinstance(value, str):
        return value
    if value != int(value):
        raise ValueError(f"the id {value} is neither a whole number nor text")
    return int(value)


def _class_names(content: dict[str, Any]) -> dict[int, str]:
    """Names by id, without the parent category that Roboflow puts first and never uses."""
    categories = {int(category["id"]): category for category in content["categories"]}
    if len(categories) < len(content["categories"]):
        raise ValueError("two categories have the same id")
    used = {str(annotation.get("category_id")).removesuffix(".0") for annotation in content["annotations"]}
    parents = {category.get("supercategory") for category in categories.values()}
    return {
        number: str(category["name"]).strip()
        for number, category in sorted(categories.items())
        if str(number) in used or not (category.get("supercategory") == "none" and category["name"] in parents)
    }


def _parse_annotation(annotation: dict[str, Any], names: dict[int, str], file: Path, entry: str) -> RawObject:
    if (category := int(annotation["category_id"])) not in names:
        raise ValueError(f"category_id {category} is not among the categories")
    if len(bbox := annotation.get("bbox") or ()) != 4:
        raise ValueError(f"its bbox has {len(bbox)} values, not the four of x, y, width and height")
    x, y, width, height = numbers(bbox)
    refuse_rotation(annotation)
    # CVAT gives a rotated rectangle unturned. The box of an outline is already that of its turned points.
    attributes = annotation.get("attributes") if not annotation.get("segmentation") else None
    (degrees,) = numbers([attributes.get("rotation") or 0 if isinstance(attributes, dict) else 0])
    crowd = bool(int(annotation.get("iscrowd") or 0))
    ignore = crowd or bool(int(annotation.get("ignore") or 0))
    area = float(annotation.get("area") or 0) or None
    box = turn_box((x, y, x + width, y + height), degrees)
    return RawObject(names[category], box, file, entry, ignore, crowd, area)


def write(folder: Path, dataset: Dataset) -> dict[str, Path]:
    """CVAT takes category 0 for "no label", and refuses image ids that are text."""
    for split, photos in dataset.splits.items():
        (folder / split).mkdir(parents=True)
        ids = dataset.category_ids_of(split)
        if any(isinstance(photo.id, str) for photo in photos):
            photos = with_unique_ids([replace(photo, id="") for photo in photos])
        shift = max(1 - min(ids, default=1), 0)
        write_coco_labels(folder / f"{split}.json", photos, dataset.classes, [number + shift for number in ids])
    return {split: folder / split for split in dataset.splits}


def write_coco_labels(file: Path, photos: Sequence[Photo], class_names: Sequence[str], ids: Sequence[int]) -> None:
    """Write one JSON file. `ids` holds each class's `category_id`."""
    annotations: list[dict[str, Any]] = []
    for photo in photos:
        objects = photo.annotations
        for index, (x0, y0, x1, y1) in enumerate(objects.boxes.tolist()):
            crowd = objects.crowd is not None and objects.crowd[index]
            annotation = {
                "id": len(annotations) + 1,  # pycocotools takes id 0 for "unmatched"
                "image_id": photo.id,
                "category_id": ids[objects.labels[index]],
                "bbox": [round(value, 4) for value in (x0, y0, x1 - x0, y1 - y0)],
                "area": round((x1 - x0) * (y1 - y0) if objects.areas is None else float(objects.areas[index]), 4),
                "iscrowd": int(crowd),
                "segmentation": [],
            }
            if objects.ignore[index] and not crowd:
                annotation["ignore"] = 1
            annotations.append(annotation)
    content = {
        "info": {},
        "images": [{"id": p.id, "file_name": p.name, "width": p.width, "height": p.height} for p in photos],
        "categories": [{"id": number, "name": name} for number, name in zip(ids, class_names, strict=True)],
        "annotations": annotations,
    }
    file.write_text(json.dumps(content), encoding="utf-8")
