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


@contextmanager
def open_output_folder(folder: Path, job: Job) -> Iterator[Journal]:
    """Lock the folder and open the journal of `job`. Refuses a folder whose other files would be overwritten."""
    if not (folder / output_folder.JOURNAL).exists():
        for name in (*output_folder.SUMMARIES, *output_folder.PICTURES):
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
