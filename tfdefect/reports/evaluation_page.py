"""`metrics.json` and `report.html` for an evaluation."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tfdefect.errors import UserError
from tfdefect.evaluation import Evaluation
from tfdefect.evaluation.error_analysis import ErrorCase
from tfdefect.media.photos import read_photo
from tfdefect.reports.drawing import crop_around
from tfdefect.reports.evaluation_plots import MAX_CLASSES, HistoryRows, evaluation_plots, history_plots
from tfdefect.reports.page import image_uri, write_page
from tfdefect.reports.plotting import figure_uris

METRICS_FILE, REPORT_FILE = "metrics.json", "report.html"
MAX_CROPS = 18  # of misses, and again of false alarms
GT_COLOUR, DETECTION_COLOUR = "#00e676", "#ff3d71"


def write_evaluation(
    folder: Path | str, evaluation: Evaluation, *, history: HistoryRows | None = None, title: str = "Evaluation"
) -> Path:
    """Write both files and return the page's path. `history` is the rows of `history.csv`."""
    folder, metrics = Path(folder), evaluation.metrics
    folder.mkdir(parents=True, exist_ok=True)
    (folder / METRICS_FILE).write_text(json.dumps(metrics, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    misses, false_alarms = _worst(evaluation.misses), _worst(evaluation.false_alarms)
    return write_page(
        folder / REPORT_FILE,
        "evaluation.html",
        title=title,
        notes=metrics["notes"],
        metrics=metrics,
        evaluation=evaluation,
        max_classes=MAX_CLASSES,
        plots=figure_uris(evaluation_plots(evaluation)),
        history=figure_uris(history_plots(history or ())),
        misses=misses,
        false_alarms=false_alarms,
        crops=_crop_uris(evaluation, misses, false_alarms),
        colours={"labelled": GT_COLOUR, "detected": DETECTION_COLOUR},
    )


def _worst(errors: Sequence[ErrorCase]) -> list[ErrorCase]:
    """The worst of each class, round-robin, so that one frequent class does not fill the gallery."""
    counts: Counter[int] = Counter()
    rank_in_class = {}
    for error in errors:
        rank_in_class[error] = counts[error.label]
        counts[error.label] += 1
    chosen = sorted(errors, key=rank_in_class.__getitem__)[:MAX_CROPS]
    return [error for error in errors if error in chosen]


def _crop_uris(evaluation: Evaluation, misses: list[ErrorCase], false_alarms: list[ErrorCase]) -> dict[ErrorCase, str]:
    """A crop of each error whose photo can be read, with the boxes of its class drawn."""
    uris, errors = {}, misses + false_alarms
    for index in {error.photo_index for error in errors}:
        photo, detections = evaluation.photos[index], evaluation.detections[index]
        try:
            pixels = read_photo(photo.path)
        except (UserError, OSError):  # a results file is scored without opening any photo
            continue
        for error in (error for error in errors if error.photo_index == index):
            if error in misses:
                threshold = evaluation.metrics["classes"][evaluation.classes[error.label]]["threshold"]
                boxes = detections.boxes[(detections.labels == error.label) & (detections.scores >= threshold)]
                outlines = [*((box, DETECTION_COLOUR) for box in boxes), (error.box, GT_COLOUR)]
            else:
                boxes = photo.annotations.boxes[photo.annotations.labels == error.label]
                outlines = [*((box, GT_COLOUR) for box in boxes), (error.box, DETECTION_COLOUR)]
            uris[error] = image_uri(crop_around(pixels, error.box, outlines))
    return uris
