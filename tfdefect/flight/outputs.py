"""The output folder: claiming it, and writing every summary of the journal in it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout

from tfdefect.errors import UserError
from tfdefect.files import replacing
from tfdefect.flight import layout, prelabels, tables
from tfdefect.flight.journal import Journal, open_journal
from tfdefect.flight.pictures import annotated_name
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.reports.drawing import class_colour
from tfdefect.reports.page import write_page


@contextmanager
def claimed(folder: Path, job: Job) -> Iterator[Journal]:
    """The journal of `job` in a folder that no other process is using, and where nobody's files would be replaced."""
    if not (folder / layout.JOURNAL).exists():
        for name in (*layout.SUMMARIES, layout.CROPS, layout.ANNOTATED):
            if (folder / name).exists():
                raise UserError(f"{folder / name} would be overwritten. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / layout.LOCK, blocking=False), open_journal(folder, create=True) as journal:
            journal.begin(job)
            yield journal
    except Timeout:
        raise UserError(f"{folder} is in use by another process. Each shard needs its own --out.") from None


def remove_summaries(folder: Path) -> None:
    """Before the journal changes, so that a killed job leaves no table that looks finished."""
    for name in layout.SUMMARIES:
        (folder / name).unlink(missing_ok=True)


def write_summaries(journal: Journal) -> None:
    model = journal.job.model
    writers: dict[str, Callable[[Path], object]] = {
        layout.DETECTIONS_CSV: lambda to: tables.write_csv(
            to, tables.DETECTION_COLUMNS, tables.detection_rows(journal)
        ),
        layout.COCO_RESULTS: lambda to: tables.write_coco_results(to, journal, model),
        layout.GEOJSON: lambda to: tables.write_geojson(to, journal),
        layout.CVAT: lambda to: prelabels.write_cvat(to, journal, model.classes),
        layout.LABEL_STUDIO: lambda to: prelabels.write_label_studio(to, journal, model.preset),
        layout.LABEL_STUDIO_CONFIG: lambda to: prelabels.write_label_studio_config(to, model.classes),
        layout.REPORT: lambda to: _write_report(to, journal),
        layout.PHOTOS_CSV: lambda to: tables.write_csv(to, tables.PHOTO_COLUMNS, tables.photo_rows(journal)),
    }
    for name, write in writers.items():
        with replacing(journal.folder / name) as partial:
            write(partial)


def _write_report(path: Path, journal: Journal) -> None:
    job = journal.job
    model = job.model
    notes = [f"This is shard {job.shard[0]} of {job.shard[1]}, not the whole flight."] * (job.shard[1] > 1)
    notes += [f"Of videos, only one frame in {job.every} was examined."] * (job.every > 1)
    notes += ["Tiling was off, so small defects in large photos may have been missed."] * (job.tiles == "off")
    classes = [
        {"label": label, "name": name, "threshold": job.thresholds[label], "colour": class_colour(label)}
        for label, name in enumerate(model.classes)
        if name in (model.defect_classes or model.classes)
    ]
    write_page(
        path,
        "flight.html",
        title=f"Inspection of {Path(job.root).name or 'photos'}",
        notes=notes,
        preset=model.preset,
        classes=classes,
        photos=(_page_entry(result, journal) for result in journal),
    )


def _page_entry(result: PhotoResult, journal: Journal) -> dict[str, Any] | int:
    """What `flight.js` reads. A photo without findings is only counted, so it is just a 0."""
    if result.examined and not result.findings:
        return 0
    target = None if result.path is None else os.path.relpath(result.path, journal.folder)
    if journal.is_annotated(result.photo):
        target = annotated_name(result.photo)
    return {
        **result.model_dump(mode="json", include={"photo", "status", "frame", "seconds", "note"}, exclude_none=True),
        **result.position.model_dump(include={"latitude", "longitude", "time"}, exclude_none=True),
        "link": target and quote(target.replace(os.sep, "/"), errors="surrogateescape"),
        "findings": [[found.label, found.score, found.crop] for found in result.findings],
    }
