"""Write labels as COCO, Pascal VOC or YOLO. Each photo is referred to by its `name`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfdefect.records import Photo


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
