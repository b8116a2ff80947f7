"""`metrics.json` and `report.html` for an evaluation."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfdefect.errors import UserError
from tfdefect.evaluation import Evaluation
from tfdefect.evaluation.mistakes import Mistake
from tfdefect.media.photos import read_photo
from tfdefect.reports.drawing import crop_around
from tfdefect.reports.evaluation_plots import MOST_CLASSES, History, evaluation_plots, history_plots
from tfdefect.reports.page import figure_uri, picture_uri, write_page

METRICS_FILE, REPORT_FILE = "metrics.json", "report.html"
MOST_PICTURES = 18  # of misses, and again of false alarms
LABELLED_COLOUR, DETECTED_COLOUR = "#00e676", "#ff3d71"


def write_evaluation(
    folder: Path | str,
    evaluation: Evaluation,
    *,
    history: History | None = None,
    title: str = "Evaluation",
    notes: Sequence[str] = (),
) -> Path:
    """Write both files and return the page's path. `history` is the rows of `history.csv`; `notes` are sentences."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    metrics = {**evaluation.metrics, "notes": list(dict.fromkeys([*notes, *evaluation.metrics["notes"]]))}
    (folder / METRICS_FILE).write_text(json.dumps(metrics, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    plots = evaluation_plots(evaluation)
    misses, false_alarms = _worst(evaluation.misses), _worst(evaluation.false_alarms)
    pictures = _pictures(evaluation, misses, false_alarms)
    return write_page(
        folder / REPORT_FILE,
        "evaluation.html",
        title=title,
        notes=metrics["notes"],
        metrics=metrics,
        most_classes=MOST_CLASSES,
        plots={name: figure_uri(figure) for name, figure in plots.items()},
        history={name: figure_uri(figure) for name, figure in history_plots(history or ()).items()},
        misses=[pictures[miss] for miss in misses],
        false_alarms=[pictures[alarm] for alarm in false_alarms],
        totals={"misses": len(evaluation.misses), "false_alarms": len(evaluation.false_alarms)},
        colours={"labelled": LABELLED_COLOUR, "detected": DETECTED_COLOUR},
    )


def _worst(mistakes: Sequence[Mistake]) -> list[Mistake]:
    """Each class's worst in turn, so that one common class does not fill the gallery."""
    seen: Counter[int] = Counter()
    turns = []
    for rank, mistake in enumerate(mistakes):
        turns.append((seen[mistake.label], rank))
        seen[mistake.label] += 1
    return [mistakes[rank] for rank in sorted(rank for _, rank in sorted(turns)[:MOST_PICTURES])]


def _pictures(
    evaluation: Evaluation, misses: Sequence[Mistake], false_alarms: Sequence[Mistake]
) -> dict[Mistake, dict[str, Any]]:
    by_photo = defaultdict(list)
    for mistake in (*misses, *false_alarms):
        by_photo[mistake.photo].append(mistake)
    pictures = {}
    for index, mistakes in by_photo.items():
        photo, found = evaluation.photos[index], evaluation.detections[index]
        try:
            pixels = read_photo(photo.path)
        except (UserError, OSError):  # a results file is scored without opening any photo
            pixels = None
        for mistake in mistakes:
            name = evaluation.classes[mistake.label]
            if mistake in misses:
                kept = (found.labels == mistake.label) & (
                    found.scores >= evaluation.metrics["classes"][name]["threshold"]
                )
                outlines = [*((box, DETECTED_COLOUR) for box in found.boxes[kept]), (mistake.box, LABELLED_COLOUR)]
            else:
                labelled = photo.annotations.boxes[photo.annotations.labels == mistake.label]
                outlines = [*((box, LABELLED_COLOUR) for box in labelled), (mistake.box, DETECTED_COLOUR)]
            uri = None if pixels is None else picture_uri(crop_around(pixels, mistake.box, outlines))
            pictures[mistake] = {"uri": uri, "name": name, "score": mistake.score, "photo": photo.path.name}
    return pictures
