"""The plots of an evaluation."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfdefect.evaluation import Evaluation
from tfdefect.evaluation.curves import PrecisionRecallCurve
from tfdefect.reports.drawing import PALETTE, class_colour
from tfdefect.reports.plotting import FIGSIZE, escape_label, new_plot

MAX_CLASSES = len(PALETTE)  # more lines or cells than this cannot be read; the tables have every class
MAX_POINTS = 400

HistoryRows = Sequence[Mapping[str, Any]]


def history_plots(history: HistoryRows) -> dict[str, Figure]:
    """Curves by epoch, by title, from the rows of `history.csv`. Values may be text; empty ones are skipped."""
    panels = {
        "Loss": {"loss": "training", "val_loss": "validation"},
        "Parts of the training loss": {"box_loss": "box", "class_loss": "class", "confidence_loss": "confidence"},
        "Validation accuracy": {"val_map50": "mAP50", "val_ap": "AP50-95"},
        "Learning rate": {"rate": "rate"},
    }
    figures = {}
    for title, columns in panels.items():
        figure, axes = _curve_plot(title, "epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        for index, (column, name) in enumerate(columns.items()):
            points = [(float(row["epoch"]), float(row[column])) for row in history if row.get(column) not in (None, "")]
            if points:
                marker = "." if len(points) < 40 else ""
                axes.plot(*zip(*points, strict=True), marker=marker, label=name, color=class_colour(index))
        if axes.lines:
            axes.set_ylim(bottom=0)
            axes.legend(fontsize=9)
            figures[title] = figure
    return figures


def evaluation_plots(evaluation: Evaluation) -> dict[str, Figure]:
    """Plot precision against recall; F1, precision and recall against the threshold; and the confusion matrix.

    Args:
        evaluation: The result of `evaluate` or `score`. Its ten most frequent classes are shown.

    Returns:
        Matplotlib figures by title. Dots on the curves mark the thresholds in use.

    Example:
        >>> result = tfdefect.evaluate("runs/demo", "runs/demo/scenes")
        >>> tfdefect.evaluation_plots(result)["Confusion matrix"].savefig("confusion.png")
    """
    if not evaluation.curves:
        return {"Confusion matrix": _confusion_plot(evaluation)}
    panels = {
        "Precision against recall": ("recall", "precision"),
        "F1 by threshold": ("threshold", "f1"),
        "Precision by threshold": ("threshold", "precision"),
        "Recall by threshold": ("threshold", "recall"),
    }
    figures = {}
    for title, (x, y) in panels.items():
        figures[title], axes = _curve_plot(title, x)
        axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
        for label in _most_frequent_labels(evaluation, evaluation.curves):
            name = evaluation.classes[label]
            points, row = _subsample(evaluation.curves[name]), evaluation.metrics["classes"][name]
            style = "steps-post" if x == "threshold" else "default"
            axes.plot(points[x], points[y], color=class_colour(label), label=_truncate(name, 30), drawstyle=style)
            if row[y] is not None:
                axes.plot(row[x], row[y], "o", color=class_colour(label), clip_on=False)
        axes.legend(fontsize=9, loc="best")
    return figures | {"Confusion matrix": _confusion_plot(evaluation)}


def _confusion_plot(evaluation: Evaluation) -> Figure:
    """Counts, shaded by their row-normalised value."""
    labels = _most_frequent_labels(evaluation, evaluation.classes)
    counts = np.array(evaluation.metrics["confusion"])
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    counts, fractions = (values[np.ix_([*labels, -1], [*labels, -1])] for values in (counts, fractions))
    names = [_truncate(evaluation.classes[label], 20) for label in labels]
    figure = Figure(figsize=FIGSIZE, layout="constrained")
    axes = figure.add_subplot(title="Confusion at the thresholds", xlabel="detected as", ylabel="labelled as")
    axes.pcolormesh(fractions, cmap="Blues", vmin=0, vmax=1)
    axes.invert_yaxis()
    centres = np.arange(len(counts)) + 0.5
    axes.set_xticks(centres, [*names, "(missed)"], rotation=25, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, [*names, "(no object)"])
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if fractions[row, column] > 0.55 else "black"
        axes.text(centres[column], centres[row], str(counts[row, column]), ha="center", va="center", color=colour)
    return figure


def _curve_plot(title: str, xlabel: str) -> tuple[Figure, Axes]:
    """With fixed margins, so that the plots of a page line up."""
    figure, axes = new_plot(title, xlabel)
    figure.set_layout_engine("none")
    axes.set_position((0.125, 0.13, 0.845, 0.78))
    return figure, axes


def _most_frequent_labels(evaluation: Evaluation, class_names: Iterable[str]) -> list[int]:
    ranked = sorted(class_names, key=lambda name: -evaluation.metrics["classes"][name]["objects"])
    return sorted(map(evaluation.classes.index, ranked[:MAX_CLASSES]))


def _subsample(curve: PrecisionRecallCurve) -> dict[str, np.ndarray]:
    """Points spread evenly along the curve's length, as most of a long curve's scores crowd near zero."""
    values = vars(curve)
    if len(curve.threshold) <= MAX_POINTS:
        return values
    length = np.cumsum(sum(np.abs(np.diff(column, prepend=column[0])) for column in values.values()))
    keep = np.unique(np.searchsorted(length, np.linspace(0, length[-1], MAX_POINTS)))
    return {name: column[keep] for name, column in values.items()}


def _truncate(name: str, max_length: int) -> str:
    return escape_label(name if len(name) <= max_length else name[: max_length - 1] + "…")
