"""The output folder: locking it, and writing the tables and the report from its journal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.files import locked, replacing
from tfdefect.flight import prelabels, tables
from tfdefect.flight.defects.sightings import list_defects
from tfdefect.flight.defects.tables import DEFECT_COLUMNS, defect_rows, write_kml
from tfdefect.flight.journal import Journal, open_journal
from tfdefect.flight.report import write_report
from tfdefect.flight.results import Job
from tfdefect.storage.downloads import local_copy
from tfdefect.storage.mirror import Mirror
from tfdefect.urls import Location


@contextmanager
def open_output_folder(mirror: Mirror, job: Job) -> Iterator[Journal]:
    """Lock the folder and open the journal of `job`. Refuses a folder whose other files would be overwritten."""
    if output_folder.JOURNAL in (names := mirror.names()):
        mirror.fetch([output_folder.JOURNAL])
    elif output_folder.SEASON in names:
        raise UserError(f"{mirror.location} holds a job on Ray. Add --ray to continue it, or choose another --out.")
    else:
        refuse_overwriting(mirror, names.intersection([*output_folder.SUMMARIES, *output_folder.PICTURES]))
    refusal = f"{mirror.location} is in use by another process. Each shard needs its own --out."
    with locked(mirror.path, refusal), open_journal(mirror, create=True, checkpointed=True) as journal:
        journal.start(job)
        yield journal


def local_output_folder(given: Location, with_previews: bool = False) -> Path:
    """A finished job's folder or, of one in a bucket, a copy of its journal."""
    wanted = (output_folder.JOURNAL, output_folder.SEASON, *[f"{output_folder.PREVIEWS}/"] * with_previews)
    return local_copy(given, lambda name: name.startswith(wanted))


def refuse_overwriting(mirror: Mirror, names: set[str]) -> None:
    if names:
        raise UserError(f"{mirror.location}/{min(names)} would be overwritten. Choose another --out.")


def begin_changes(journal: Journal) -> None:
    """Remove the summaries before the journal changes, so that a killed job leaves no table that looks finished."""
    journal.mirror.claim()
    journal.mirror.remove(output_folder.SUMMARIES)
    journal.commit()
    journal.mirror.wait()  # pictures without their journal would make the folder someone else's


def upload_journal(journal: Journal) -> None:
    journal.commit()
    journal.mirror.wait()
    journal.mirror.claim()
    journal.mirror.upload([output_folder.JOURNAL])


def write_summaries(journal: Journal) -> None:
    """`photos.csv` comes last, so it marks a folder that is complete."""
    upload_journal(journal)
    model, defects = journal.job.model, list_defects(journal)

    def write(name: str, writer: Callable[..., None], *arguments: object) -> None:
        with replacing(journal.folder / name) as partial:
            writer(partial, *arguments)

    write(output_folder.DETECTIONS_CSV, tables.write_csv, tables.DETECTION_COLUMNS, tables.detection_rows(journal))
    write(output_folder.COCO_RESULTS, tables.write_coco_results, journal, model)
    write(output_folder.GEOJSON, tables.write_geojson, tables.PHOTO_COLUMNS, tables.photo_rows(journal))
    write(output_folder.DEFECTS_CSV, tables.write_csv, DEFECT_COLUMNS, defect_rows(defects))
    write(output_folder.DEFECTS_GEOJSON, tables.write_geojson, DEFECT_COLUMNS, defect_rows(defects))
    write(output_folder.DEFECTS_KML, write_kml, defect_rows(defects))
    write(output_folder.CVAT, prelabels.write_cvat, journal, model.classes)
    write(output_folder.LABEL_STUDIO, prelabels.write_label_studio, journal, model.preset)
    write(output_folder.LABEL_STUDIO_CONFIG, prelabels.write_label_studio_config, model.classes)
    write(output_folder.REPORT, write_report, journal, defects)
    write(output_folder.PHOTOS_CSV, tables.write_csv, tables.PHOTO_COLUMNS, tables.photo_rows(journal))
    journal.mirror.upload(set(output_folder.SUMMARIES) - {output_folder.PHOTOS_CSV})
    journal.mirror.upload([output_folder.PHOTOS_CSV])
