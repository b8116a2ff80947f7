"""`metrics.json` and `report.html` for an evaluation, and for a comparison of models."""

import json
from collections.abc import Mapping
from pathlib import Path

from tfdefect.evaluation import Evaluation
from tfdefect.evaluation.comparison import Comparison
from tfdefect.reports.error_gallery import COLOURS, KIND_WORDS, gallery
from tfdefect.reports.evaluation_plots import MAX_CLASSES, HistoryRows, evaluation_plots, history_plots
from tfdefect.reports.page import write_page
from tfdefect.reports.plotting import figure_uris

METRICS_FILE, REPORT_FILE = "metrics.json", "report.html"


def write_evaluation(
    folder: Path | str, evaluation: Evaluation, *, history: HistoryRows | None = None, title: str = "Evaluation"
) -> Path:
    """Write both files and return the page's path. `history` is the rows of `history.csv`."""
    folder, metrics = Path(folder), evaluation.metrics
    _write_metrics(folder, metrics)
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
        misses=gallery(evaluation, evaluation.misses, are_misses=True),
        false_alarms=gallery(evaluation, evaluation.false_alarms, are_misses=False),
        colours=COLOURS,
        kind_words=KIND_WORDS,
    )


def write_comparison(folder: Path, comparison: Comparison, title: str) -> Path:
    _write_metrics(folder, comparison.metrics)
    first = comparison.evaluations[comparison.metrics["baseline"]]
    pictures = {
        name: (
            gallery(first, gained, are_misses=True, finder=comparison.evaluations[name]),
            gallery(comparison.evaluations[name], comparison.lost[name], are_misses=True, finder=first),
        )
        for name, gained in comparison.gained.items()
    }
    values = {"notes": comparison.metrics["notes"], "comparison": comparison, "pictures": pictures, "colours": COLOURS}
    return write_page(folder / REPORT_FILE, "comparison.html", title=title, **values)


def _write_metrics(folder: Path, metrics: Mapping[str, object]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / METRICS_FILE).write_text(json.dumps(metrics, indent=2, allow_nan=False) + "\n", encoding="utf-8")
