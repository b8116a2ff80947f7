"""The plots of an evaluation. They are plain Matplotlib figures and touch no global state."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfdefect.evaluation import Evaluation
from tfdefect.evaluation.curves import Curve
from tfdefect.reports.drawing import PALETTE, class_colour
from tfdefect.reports.page import plot_text

MOST_CLASSES = len(PALETTE)  # more lines or cells than this cannot be read; the tables have every class
MOST_POINTS = 400

History = Sequence[Mapping[str, Any]]


def history_plots(history: History) -> dict[str, Figure]:
    """Curves by epoch, by title, from the rows of `history.csv`. Values may be text; empty ones are skipped."""
    panels = {
        "Loss": {"loss": "training", "val_loss": "validation"},
        "Parts of the training loss": {"box_loss": "box", "class_loss": "class", "confidence_loss": "confidence"},
        "Validation accuracy": {"val_map50": "mAP50", "val_ap": "AP50-95"},
        "Learning rate": {"rate": "rate"},
    }
    figures = {}
    for title, columns in panels.items():
        figure, axes = _panel(title, "epoch")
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
    """The report's curves and confusion matrix, by title."""
    return {**curve_plots(evaluation), "Confusion matrix": confusion_plot(evaluation)}


def curve_plots(evaluation: Evaluation) -> dict[str, Figure]:
    """Precision against recall, and F1, precision and recall against the threshold. Dots mark the thresholds in use."""
    panels = {
        "Precision against recall": ("recall", "precision"),
        "F1 by threshold": ("threshold", "f1"),
        "Precision by threshold": ("threshold", "precision"),
        "Recall by threshold": ("threshold", "recall"),
    }
    figures = {}
    for title, (x, y) in panels.items() if evaluation.curves else ():
        figures[title], axes = _panel(title, x)
        axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
        for label in _commonest(evaluation, evaluation.curves):
            name = evaluation.classes[label]
            points, row = _thinned(evaluation.curves[name]), evaluation.metrics["classes"][name]
            style = "steps-post" if x == "threshold" else "default"
            axes.plot(points[x], points[y], color=class_colour(label), label=_short(name, 30), drawstyle=style)
            if row[y] is not None:
                axes.plot(row[x], row[y], "o", color=class_colour(label), clip_on=False)
        axes.legend(fontsize=9, loc="best")
    return figures


def confusion_plot(evaluation: Evaluation) -> Figure:
    """Counts, shaded by their share of the row."""
    labels = _commonest(evaluation, evaluation.classes)
    counts = np.array(evaluation.metrics["confusion"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    counts, shares = (values[np.ix_([*labels, -1], [*labels, -1])] for values in (counts, shares))
    names = [_short(evaluation.classes[label], 20) for label in labels]
    figure = Figure(figsize=(5.6, 3.8), layout="constrained")
    axes = figure.add_subplot(title="Confusion at the thresholds", xlabel="detected as", ylabel="labelled as")
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    axes.invert_yaxis()
    centres = np.arange(len(counts)) + 0.5
    axes.set_xticks(centres, [*names, "(missed)"], rotation=25, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, [*names, "(no object)"])
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(centres[column], centres[row], str(counts[row, column]), ha="center", va="center", color=colour)
    return figure


def _panel(title: str, x_name: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, 3.8))
    axes = figure.add_axes((0.125, 0.13, 0.845, 0.78), title=title, xlabel=x_name)
    axes.grid(color="#e6e9ee")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _commonest(evaluation: Evaluation, names: Iterable[str]) -> list[int]:
    ranked = sorted(names, key=lambda name: -evaluation.metrics["classes"][name]["objects"])
    return sorted(map(evaluation.classes.index, ranked[:MOST_CLASSES]))


def _thinned(curve: Curve) -> dict[str, np.ndarray]:
    """Points spread evenly along the curve's length, as most of a long curve's scores crowd near zero."""
    values = {"threshold": curve.scores, "precision": curve.precision, "recall": curve.recall, "f1": curve.f1}
    if len(curve.scores) <= MOST_POINTS:
        return values
    length = np.cumsum(sum(np.abs(np.diff(column, prepend=column[0])) for column in values.values()))
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], MOST_POINTS)))
    return {name: column[kept] for name, column in values.items()}


def _short(name: str, letters: int) -> str:
    return plot_text(name if len(name) <= letters else name[: letters - 1] + "…")
