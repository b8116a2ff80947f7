"""The output folder: locking it, and writing the tables and the report from its journal."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.files import locked, replacing
from tfdefect.flight import prelabels, tables
from tfdefect.flight.journal import Journal, open_journal
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.flight.visualization import annotated_name
from tfdefect.reports.drawing import class_colour
from tfdefect.reports.page import write_page
from tfdefect.verdicts import Status


@contextmanager
def open_output_folder(folder: Path, job: Job) -> Iterator[Journal]:
    """Lock the folder and open the journal of `job`. Refuses a folder whose other files would be overwritten."""
    if not (folder / output_folder.JOURNAL).exists():
        for name in (*output_folder.SUMMARIES, output_folder.CROPS, output_folder.ANNOTATED):
            if (folder / name).exists():
                raise UserError(f"{folder / name} would be overwritten. Choose another --out.")
    refusal = f"{folder} is in use by another process. Each shard needs its own --out."
    with locked(folder, refusal), open_journal(folder, create=True) as journal:
        journal.start(job)
        yield journal


def remove_summaries(folder: Path) -> None:
    """Before the journal changes, so that a killed job leaves no table that looks finished."""
    for name in output_folder.SUMMARIES:
        (folder / name).unlink(missing_ok=True)


def write_summaries(journal: Journal) -> None:
    model = journal.job.model

    def write(name: str, writer: Callable[..., None], *arguments: object) -> None:
        with replacing(journal.folder / name) as partial:
            writer(partial, *arguments)

    write(output_folder.DETECTIONS_CSV, tables.write_csv, tables.DETECTION_COLUMNS, tables.detection_rows(journal))
    write(output_folder.COCO_RESULTS, tables.write_coco_results, journal, model)
    write(output_folder.GEOJSON, tables.write_geojson, journal)
    write(output_folder.CVAT, prelabels.write_cvat, journal, model.classes)
    write(output_folder.LABEL_STUDIO, prelabels.write_label_studio, journal, model.preset)
    write(output_folder.LABEL_STUDIO_CONFIG, prelabels.write_label_studio_config, model.classes)
    write(output_folder.REPORT, _write_report, journal)
    write(output_folder.PHOTOS_CSV, tables.write_csv, tables.PHOTO_COLUMNS, tables.photo_rows(journal))


def _write_report(path: Path, journal: Journal) -> None:
    job, notes = journal.job, journal.job.describe()
    if job.shard[1] > 1:
        notes.append(f"This is shard {job.shard[0]} of {job.shard[1]}, not the whole flight.")
    if job.every > 1:
        notes.append(f"Of videos, only one frame in {job.every} was examined.")
    if job.tiles == "off":
        notes.append("Photos were only seen whole, so small defects in large photos may have been missed.")
    defect_classes = [
        {"label": label, "name": name, "threshold": job.thresholds[label], "colour": class_colour(label)}
        for label, name in enumerate(job.model.classes)
        if name in job.model.defects
    ]
    write_page(
        path,
        "flight.html",
        title=f"Inspection of {Path(job.root).name or 'photos'}",
        notes=notes,
        preset=job.model.preset,
        defect_classes=defect_classes,
        photos=(_page_entry(result, journal) for result in journal),
    )


def _page_entry(result: PhotoResult, journal: Journal) -> dict[str, Any] | int:
    """What `flight.js` reads. A photo that passed is only counted, so it is just a 0."""
    if result.status is Status.NO_FINDINGS:
        return 0
    target = None if result.path is None else os.path.relpath(result.path, journal.folder)
    if journal.is_annotated(result.photo):
        target = annotated_name(result.photo)
    boxes = {"findings": result.findings, "candidates": result.candidates}
    return {
        **result.model_dump(mode="json", include={"photo", "status", "frame", "seconds", "note"}, exclude_none=True),
        **result.position.model_dump(include={"latitude", "longitude", "time"}, exclude_none=True),
        "link": target and quote(target.replace(os.sep, "/"), errors="surrogateescape"),
        **{key: [[one.label, one.score, one.crop] for one in found] for key, found in boxes.items() if found},
    }
