"""Results as CSV, COCO results and GeoJSON. Every writer streams, so memory does not grow with the job."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tfdefect.flight.results import DetectedObject, PhotoResult
from tfdefect.media.position import Position
from tfdefect.metadata import Metadata

PHOTO_COLUMNS = (
    *("photo", "status", "findings", "best_class", "best_score", "detections", "view", "tiles", "width", "height"),
    *("frame", "seconds", *Position.model_fields, "note", "image_id", "path", "candidates", "stop"),
)
DETECTION_COLUMNS = (
    *("photo", "class", "score", "xmin", "ymin", "xmax", "ymax", "defect", "frame", "seconds"),
    *("latitude", "longitude", "crop", "image_id", "review", "defect_id"),
)


def photo_rows(results: Iterable[PhotoResult]) -> Iterator[dict[str, Any]]:
    for image_id, result in enumerate(results, 1):
        findings = result.findings
        row = (
            result.model_dump(mode="json", exclude={"detections", "candidates", "position"})
            | result.position.model_dump()
        )
        # Blank, not 0, so that a filter on these columns cannot take an unexamined photo for a clean one.
        row |= dict.fromkeys(("findings", "detections", "candidates", "view", "tiles", "best_class", "best_score"))
        if result.examined:
            row |= {"findings": len(findings), "detections": len(result.detections), "tiles": result.tiles}
            row["candidates"] = len(result.candidates)
            row["view"] = result.view or ("whole+tiles" if result.tiles else "whole")  # jobs of format 1 have none
        if defects := findings or result.candidates:
            row |= {"best_class": defects[0].name, "best_score": defects[0].score}
        yield row | {"image_id": image_id}


def detection_rows(results: Iterable[PhotoResult]) -> Iterator[dict[str, Any]]:
    for image_id, result in enumerate(results, 1):
        for index, detection in enumerate(result.all_boxes):
            values = (
                *(result.photo, detection.name, detection.score, *detection.box, detection.defect, result.frame),
                *(result.seconds, result.position.latitude, result.position.longitude, detection.crop, image_id),
                *(index >= len(result.detections), detection.defect_id),
            )
            yield dict(zip(DETECTION_COLUMNS, values, strict=True))


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_escape_formula(row[column]) for column in columns] for row in rows)


def write_coco_results(path: Path, results: Iterable[PhotoResult], model: Metadata) -> None:
    """`file_name` and `category_name` are extra; they let `evaluate --predictions` match labels with other ids."""

    def entry(image_id: int, photo: str, detection: DetectedObject) -> dict[str, Any]:
        xmin, ymin, xmax, ymax = detection.box
        return {
            "image_id": image_id,
            "category_id": model.category_ids[detection.label],
            "bbox": [xmin, ymin, round(xmax - xmin, 2), round(ymax - ymin, 2)],
            "score": detection.score,
            "file_name": photo,
            "category_name": detection.name,
        }

    numbered = enumerate(results, 1)
    write_json_list(path, (entry(id, r.photo, d) for id, r in numbered for d in r.all_boxes))


def write_geojson(path: Path, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    """A point for each row, where the camera was; without a position, its geometry is null.

    The altitude is a property: GeoJSON's third coordinate is above the ellipsoid, which a camera's need not be.
    """

    def feature(row: dict[str, Any]) -> dict[str, Any]:
        point = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
        properties = {column: row[column] for column in columns if column != "path"}
        return {"type": "Feature", "geometry": None if row["latitude"] is None else point, "properties": properties}

    write_json_list(path, map(feature, rows), '{"type": "FeatureCollection", "features": ', "}")


def write_json_list(path: Path, items: Iterable[object], prefix: str = "", suffix: str = "") -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(prefix + "[")
        for index, item in enumerate(items):
            file.write((",\n" if index else "\n") + json.dumps(item, allow_nan=False))
        file.write(f"\n]{suffix}\n")


def _escape_formula(value: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
