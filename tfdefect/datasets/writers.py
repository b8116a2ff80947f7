"""Write labels as COCO, Pascal VOC or YOLO. Each photo is referred to by its `name`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from lxml import etree
from lxml.builder import E

from tfdefect.errors import UserError
from tfdefect.records import Dataset, Photo


def write_coco(folder: Path, dataset: Dataset) -> dict[str, Path]:
    """Like every writer, this writes labels only, and returns the folder that it made for each split's photos."""
    for split, photos in dataset.splits.items():
        (folder / split).mkdir(parents=True)
        write_coco_labels(folder / f"{split}.json", photos, dataset.classes, dataset.category_ids_of(split))
    return {split: folder / split for split in dataset.splits}


def write_voc(folder: Path, dataset: Dataset) -> dict[str, Path]:
    for split, photos in dataset.splits.items():
        (folder / split).mkdir(parents=True)
        for photo in photos:
            content = etree.tostring(_voc_tree(photo, dataset.classes), encoding="utf-8", pretty_print=True)
            (folder / split / photo.name).with_suffix(".xml").write_bytes(content)
    return {split: folder / split for split in dataset.splits}


def write_yolo(folder: Path, dataset: Dataset) -> dict[str, Path]:
    folder.mkdir(parents=True)
    for split, photos in dataset.splits.items():
        for kind in ("images", "labels"):
            (folder / split / kind).mkdir(parents=True)
        for photo in photos:
            boxes = photo.annotations.boxes / np.tile([photo.width, photo.height], 2)
            rows = np.column_stack(
                [photo.annotations.labels, (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
            )
            np.savetxt((folder / split / "labels" / photo.name).with_suffix(".txt"), rows, "%d %.8f %.8f %.8f %.8f")
    config: dict[str, object] = {split: f"{split}/images" for split in dataset.splits}
    config["names"] = dict(enumerate(dataset.classes))
    (folder / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), encoding="utf-8")
    return {split: folder / split / "images" for split in dataset.splits}


WRITERS = {"coco": write_coco, "yolo": write_yolo, "voc": write_voc}


def write_coco_labels(file: Path, photos: Sequence[Photo], classes: Sequence[str], category_ids: Sequence[int]) -> None:
    annotations: list[dict[str, Any]] = []
    for photo in photos:
        objects = photo.annotations
        for index, (x0, y0, x1, y1) in enumerate(objects.boxes.tolist()):
            crowd = objects.crowd is not None and objects.crowd[index]
            annotation = {
                "id": len(annotations) + 1,  # pycocotools takes id 0 for "unmatched"
                "image_id": photo.id,
                "category_id": category_ids[objects.labels[index]],
                "bbox": [round(value, 4) for value in (x0, y0, x1 - x0, y1 - y0)],
                "area": round((x1 - x0) * (y1 - y0) if objects.areas is None else float(objects.areas[index]), 4),
                "iscrowd": int(crowd),
            }
            annotations.append(annotation | {"ignore": 1} if objects.ignore[index] and not crowd else annotation)
    content = {
        "info": {},
        "images": [{"id": p.id, "file_name": p.name, "width": p.width, "height": p.height} for p in photos],
        "categories": [{"id": number, "name": name} for number, name in zip(category_ids, classes, strict=True)],
        "annotations": annotations,
    }
    file.write_text(json.dumps(content), encoding="utf-8")


def _voc_tree(photo: Photo, classes: Sequence[str]) -> etree._Element:
    size = E.size(E.width(str(photo.width)), E.height(str(photo.height)), E.depth("3"))
    root, objects = E.annotation(E.filename(photo.name), size), photo.annotations
    for box, label, ignore in zip(objects.boxes, objects.labels, objects.ignore, strict=True):
        values = (np.format_float_positional(value, trim="-") for value in box)
        corners = map(E, ("xmin", "ymin", "xmax", "ymax"), values)
        try:
            root.append(E.object(E.name(classes[label]), E.difficult(str(int(ignore))), E.bndbox(*corners)))
        except ValueError as error:
            raise UserError(f"the class name {classes[label]!r} cannot be written as XML") from error
    return root
