"""The data of a flight's `report.html`. The page itself is in `reports/templates/inspector`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from tfdefect.flight.defects.sightings import Defect
from tfdefect.flight.journal import Journal
from tfdefect.flight.previews import close_up_window, detail_name
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.reports.drawing import class_colour
from tfdefect.reports.page import write_page
from tfdefect.verdicts import Status, describe_thresholds


def write_report(path: Path, journal: Journal, defects: Sequence[Defect]) -> None:
    job, statuses, days, rows = journal.job, Counter[Status](), set[str](), dict[str, int]()
    best_frames = {defect.best.result.key for defect in defects}

    def photos() -> Iterator[dict[str, Any]]:
        """The template takes these first, and they fill in what it takes afterwards."""
        count = 0
        for result in journal:
            statuses[result.status] += 1
            days.update([result.position.time[:10]] if result.position.time else [])
            if result.frame is None or result.preview or result.key in best_frames:
                rows.setdefault(result.key, count)
                count += 1
                yield _photo_entry(result)

    model = job.model
    write_page(
        path,
        "inspector/page.html",
        title=f"Inspection of {job.flight or Path(job.root).name or 'photos'}",
        job=job,
        today=date.today().isoformat(),
        warnings=list(job_warnings(job)),
        notes=[*job.describe(), describe_thresholds(model, job.thresholds)],
        classes=[
            {"name": name, "colour": class_colour(label), "defect": name in model.defects, "threshold": threshold}
            for label, (name, threshold) in enumerate(zip(model.classes, job.thresholds, strict=True))
        ],
        photos=photos(),
        defects=(_defect_entry(defect, rows) for defect in defects),
        totals=lambda: {"statuses": statuses, "days": sorted(days)},
    )


def job_warnings(job: Job) -> Iterator[str]:
    if job.model.caution:
        yield job.model.caution
    if job.shard[1] > 1:
        yield f"This is shard {job.shard[0]} of {job.shard[1]}, not the whole flight."
    if job.every > 1:
        yield f"Of videos, only one frame in {job.every} was examined."
    if job.tiles == "off":
        yield "Photos were only seen whole, so small defects in large photos may have been missed."
    if job.format_version == 1:
        yield job.describe()[-1]


def _photo_entry(result: PhotoResult) -> dict[str, Any]:
    named = {"photo", "status", "frame", "seconds", "note", "preview", "stop", "width", "height"}
    return {
        "key": result.key if result.width else f"{result.key}!",  # a file can have a row of each kind
        **result.model_dump(mode="json", include=named, exclude_defaults=True),
        **result.position.model_dump(include={"latitude", "longitude", "time"}, exclude_none=True),
    }


def _defect_entry(defect: Defect, rows: Mapping[str, int]) -> dict[str, Any]:
    views = [
        {
            "id": one.id,
            "photo": rows[one.result.key],
            **one.found.model_dump(include={"label", "score", "box", "crop"}, exclude_none=True),
            "window": close_up_window(one.found.box, one.result.size),
            "detail": one.result.preview and detail_name(one.found.crop, one.result.size),
        }
        for one in defect.sightings
        if one.result.key in rows
    ]
    place = defect.located.result
    return {
        "id": defect.id,
        "kind": "finding" if defect.best.is_finding else "candidate",
        "sightings": len(defect.sightings),
        "stop": place.stop,
        **place.position.model_dump(include={"latitude", "longitude"}, exclude_none=True),
        "views": views,
    }
