"""A season's tables as Parquet: for each, a folder that holds a folder for each flight."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow
import pyarrow.parquet

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.flight.defects.sightings import list_defects
from tfdefect.flight.defects.tables import DEFECT_COLUMNS, defect_rows
from tfdefect.flight.results import PhotoResult
from tfdefect.flight.season.flights import Flight
from tfdefect.flight.tables import DETECTION_COLUMNS, PHOTO_COLUMNS, detection_rows, photo_rows
from tfdefect.media.position import Position
from tfdefect.storage import filesystem

PHOTOS, DETECTIONS, DEFECTS = "photos.parquet", "detections.parquet", "defects.parquet"
COLUMNS = {PHOTOS: PHOTO_COLUMNS, DETECTIONS: DETECTION_COLUMNS, DEFECTS: DEFECT_COLUMNS}
WHOLE = "all.parquet"  # of a flight; it replaces those of its batches

_FLOATS = {"score", "best_score", "seconds", "xmin", "ymin", "xmax", "ymax", *Position.model_fields} - {"time"}
_INTEGERS = {
    "findings",
    "detections",
    "candidates",
    "tiles",
    "width",
    "height",
    "frame",
    "image_id",
    "stop",
    "sightings",
}
_TYPES = dict.fromkeys(_FLOATS, "float64") | dict.fromkeys(_INTEGERS, "int64") | {"defect": "bool", "review": "bool"}


def write_batch(out: str, batch: Flight, name: str, results: Sequence[PhotoResult]) -> None:
    """Its rows have no `image_id`, `stop` or `defect_id` yet, as those depend on the rest of the flight."""
    tables = {PHOTOS: photo_rows(results), DETECTIONS: detection_rows(results)}
    _write(
        out, batch, f"{name}.parquet", {table: (row | {"image_id": None} for row in tables[table]) for table in tables}
    )


def write_flight(out: str, flight: Flight, results: Sequence[PhotoResult]) -> None:
    tables = {PHOTOS: photo_rows(results), DETECTIONS: detection_rows(results)}
    _write(out, flight, WHOLE, tables | {DEFECTS: defect_rows(list_defects(results))})
    folders = [f"{out}/{table}/{flight.folder}" for table in tables]
    of_batches = [f"{folder}/{name}" for folder in folders for name in filesystem.list_files(folder) if name != WHOLE]
    filesystem.concurrently(filesystem.remove, of_batches)


def read_flight(out: str, flight: Flight, table: str) -> pyarrow.Table:
    if (content := filesystem.read(location := f"{out}/{table}/{flight.folder}/{WHOLE}")) is None:
        raise UserError(f"{location} is missing. Run the same command again.")
    try:
        return pyarrow.parquet.read_table(pyarrow.BufferReader(content))
    except OSError, pyarrow.ArrowException:
        raise UserError(f"{location} is damaged. Remove it, and run the same command again.") from None


def has_flight(out: str, flight: Flight) -> bool:
    return all(
        filesystem.concurrently(filesystem.stat, (f"{out}/{table}/{flight.folder}/{WHOLE}" for table in COLUMNS))
    )


def _write(out: str, flight: Flight, name: str, tables: dict[str, Iterator[dict[str, Any]]]) -> None:
    def write(table: str) -> None:
        filesystem.write(f"{out}/{table}/{flight.folder}/{name}", _encode(flight, COLUMNS[table], tables[table]))

    filesystem.concurrently(write, tables)


def _encode(flight: Flight, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> bytes:
    """With the types spelled out, since a column may be empty in one file and not in the next."""
    schema = pyarrow.schema([(column, _TYPES.get(column, "string")) for column in (*columns, "flight")])
    prefix = f"{output_folder.FLIGHTS}/{flight.folder}/"
    rows = [row | {"flight": flight.name, "crop": row.get("crop") and prefix + row["crop"]} for row in rows]
    buffer = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), buffer)
    return buffer.getvalue().to_pybytes()
