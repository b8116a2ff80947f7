"""The tables of a whole season and the index of its flights, from their Parquet files, a few flights at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tfdefect import output_folder
from tfdefect.files import replacing
from tfdefect.flight.defects.tables import write_kml
from tfdefect.flight.inspection import MAX_SHOWN, count_unexamined, describe_statuses
from tfdefect.flight.report import job_warnings
from tfdefect.flight.results import Job
from tfdefect.flight.season import parquet
from tfdefect.flight.season.flights import Flight
from tfdefect.flight.tables import write_csv, write_geojson
from tfdefect.reports.page import write_page
from tfdefect.storage.mirror import Mirror
from tfdefect.threads import parallel_map
from tfdefect.verdicts import Status, describe_thresholds

SUMMARIES = (
    *(output_folder.DETECTIONS_CSV, output_folder.DEFECTS_CSV, output_folder.DEFECTS_GEOJSON),
    *(output_folder.DEFECTS_KML, output_folder.FLIGHTS_CSV, output_folder.REPORT, output_folder.PHOTOS_CSV),
)
READ_AHEAD = 8  # flights


@dataclass
class FlightSummary:
    name: str
    folder: str  # its output folder, relative to the season's
    statuses: Counter[Status] = field(default_factory=Counter)
    defects: int = 0
    defects_to_review: int = 0
    days: set[str] = field(default_factory=set)  # on which it was flown, by the camera's clock

    def row(self) -> dict[str, Any]:
        counts = self.statuses
        return {
            **{"flight": self.name, "day": min(self.days, default=None), "photos": counts.total()},
            **{"defects": self.defects, "defects_to_review": self.defects_to_review},
            **{status.value.replace(" ", "_"): counts[status] for status in Status},
            "report": f"{self.folder}/{output_folder.REPORT}",
        }


@dataclass(frozen=True, repr=False)
class Season:
    """The outcome of a job on Ray. Its rows are in the Parquet and CSV tables at `out`."""

    job: Job
    out: str
    flights: list[FlightSummary]
    unexamined_examples: list[str]

    @property
    def statuses(self) -> Counter[Status]:
        return sum((flight.statuses for flight in self.flights), Counter())

    @property
    def unexamined(self) -> int:
        """The number of photos and frames that were unreadable or not examined."""
        return count_unexamined(self.statuses)

    def __repr__(self) -> str:
        found, doubtful = (sum(getattr(one, name) for one in self.flights) for name in ("defects", "defects_to_review"))
        more = self.unexamined - len(self.unexamined_examples)
        lines = [
            describe_statuses(self.statuses),
            f"{found} defect(s), and {doubtful} to review, in {len(self.flights)} flight(s).",
            *self.job.describe(),
            *(f"Not examined: {example}" for example in self.unexamined_examples),
        ]
        return "\n".join(lines + ([f"... and {more} more."] if more else []))


def write_season(mirror: Mirror, job: Job, flights: Sequence[Flight], title: str) -> Season:
    summaries = [FlightSummary(flight.name, f"{output_folder.FLIGHTS}/{flight.folder}") for flight in flights]
    season = Season(job, mirror.location, summaries, [])

    def rows(table: str) -> Iterator[tuple[FlightSummary, dict[str, Any]]]:
        """`image_id` goes on counting from the flights before, which needs their photos to have been counted."""
        read, before = partial(parquet.read_flight, mirror.location, table=table), 0
        for summary, content in zip(summaries, parallel_map(read, flights, READ_AHEAD), strict=True):
            for row in content.to_pylist():
                yield summary, row | ({"image_id": row["image_id"] + before} if "image_id" in row else {})
            before += summary.statuses.total()

    def counted_photos() -> Iterator[dict[str, Any]]:
        for summary, row in rows(parquet.PHOTOS):
            summary.statuses[Status(row["status"])] += 1
            summary.days.update([row["time"][:10]] if row["time"] else [])
            if row["findings"] is None and len(season.unexamined_examples) < MAX_SHOWN:
                season.unexamined_examples.append(f"{row['photo']}: {row['note']}")
            yield row

    def counted_defects() -> Iterator[dict[str, Any]]:
        for summary, row in rows(parquet.DEFECTS):
            summary.defects += not row["review"]
            summary.defects_to_review += row["review"]
            yield row

    def write(name: str, writer: Any, *arguments: object, **options: object) -> None:
        with replacing(mirror.path / name) as path:
            writer(path, *arguments, **options)

    columns = parquet.COLUMNS
    with replacing(mirror.path / output_folder.PHOTOS_CSV) as photos_csv:  # read first, and appears last
        write_csv(photos_csv, columns[parquet.PHOTOS], counted_photos())
        detections = (row for _, row in rows(parquet.DETECTIONS))
        write(output_folder.DETECTIONS_CSV, write_csv, columns[parquet.DETECTIONS], detections)
        write(output_folder.DEFECTS_CSV, write_csv, columns[parquet.DEFECTS], counted_defects())
        defects = (row for _, row in rows(parquet.DEFECTS))
        write(output_folder.DEFECTS_GEOJSON, write_geojson, columns[parquet.DEFECTS], defects)
        write(output_folder.DEFECTS_KML, write_kml, (_without_flight(row) for _, row in rows(parquet.DEFECTS)))
        index = [summary.row() for summary in summaries]
        write(output_folder.FLIGHTS_CSV, write_csv, list(index[0]), index)
        warnings, notes = list(job_warnings(job)), [*job.describe(), describe_thresholds(job.model, job.thresholds)]
        values = {"title": title, "job": job, "flights": index, "notes": warnings, "method": notes}
        write(output_folder.REPORT, write_page, "season.html", **values)
    mirror.upload(SUMMARIES[:-1])
    mirror.upload(SUMMARIES[-1:])
    return season


def _without_flight(row: dict[str, Any]) -> dict[str, Any]:
    return {column: value for column, value in row.items() if column != "flight"}
