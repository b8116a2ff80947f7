"""Active learning: choosing the photos that are most worth labelling."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.flight import prelabels
from tfdefect.flight.journal import open_journal
from tfdefect.flight.labelling.originals import copy_namer, copy_originals
from tfdefect.flight.outputs import local_output_folder
from tfdefect.flight.previews import colour_histogram
from tfdefect.flight.results import PhotoResult
from tfdefect.flight.tables import write_csv
from tfdefect.storage.mirror import new_folder_at
from tfdefect.threads import map_with_progress
from tfdefect.urls import absolute_location, child
from tfdefect.verdicts import Status

log = logging.getLogger(__name__)

PHOTOS, PICKED_CSV = "photos", "picked.csv"
MIN_DOUBT = 0.05  # so that a photo without a box can win by being unlike all the others


def pick_photos(
    inspection: str | Path, out: str | Path, count: int = 100, *, photos: str | Path | None = None
) -> list[PhotoResult]:
    """Copy the photos and video frames that are most worth labelling, doubtful and varied, with their pre-labels.

    Args:
        inspection: The output folder of `predict`.
        out: A new or empty folder, for `photos/`, `picked.csv` and the files that CVAT and Label Studio import.
        count: How many to pick.
        photos: The flight's folder, if it has moved since.

    Returns:
        Their results, in the order picked.

    Example:
        >>> tfdefect.pick_photos("inspection", "to-label", 50)
    """
    out = absolute_location(out)
    inspection = local_output_folder(inspection, with_previews=True)
    if count < 1:
        raise UserError(f"The count is 1 or more, not {count}.")
    with open_journal(inspection) as journal:
        job, results = journal.job, [result for result in journal if result.preview and result.path]
        copy_name = copy_namer(journal)
    if not results:
        raise UserError(f"{inspection} holds no preview of an examined file. Run predict again, with a new --out.")
    with new_folder_at(out) as folder:
        colours = map_with_progress(lambda one: colour_histogram(inspection / str(one.preview)), results, "Comparing")
        doubts = np.array([doubt(result, job.thresholds) for result in results])
        chosen = farthest_first(np.array(colours), np.sqrt(doubts + MIN_DOUBT), count)
        if len(chosen) < count:
            log.warning("There are only %d different photos and frames to pick from.", len(chosen))
        picked = [results[index] for index in chosen]
        copy_originals(job, picked, copy_name, folder / PHOTOS, photos)
        copies = [
            result.model_copy(update={"photo": name, "path": child(out, f"{PHOTOS}/{name}"), "frame": None})
            for result, name in zip(picked, map(copy_name, picked), strict=True)
        ]
        prelabels.write_cvat(folder / output_folder.CVAT, copies, job.model.classes)
        prelabels.write_label_studio(folder / output_folder.LABEL_STUDIO, copies, job.model.preset)
        prelabels.write_label_studio_config(folder / output_folder.LABEL_STUDIO_CONFIG, job.model.classes)
        rows = [
            {"copy": copy.photo, "photo": one.photo, "frame": one.frame, "status": one.status, "doubt": round(value, 3)}
            for copy, one, value in zip(copies, picked, doubts[chosen].tolist(), strict=True)
        ]
        write_csv(folder / PICKED_CSV, list(rows[0]), rows)
    return picked


def doubt(result: PhotoResult, thresholds: Sequence[float]) -> float:
    """1 for each defect that scores its class's threshold, less the further it is from that; 1 if not recognised."""
    pairs = ((found.score, thresholds[found.label]) for found in result.all_boxes if found.defect)
    closeness = (4 * score * threshold / (score + threshold) ** 2 for score, threshold in pairs if score)
    return sum(closeness, float(result.status is Status.NOT_RECOGNISED))


def farthest_first(points: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Indices into unit vectors [N,D]: in turn, the greatest weight [N] times distance to those already chosen."""
    distances, chosen = np.full(len(points), 2.0), list[int]()
    while len(chosen) < count and distances.max() > 0:
        chosen.append(int(np.argmax(weights * distances)))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen
