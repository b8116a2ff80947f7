"""The plots of a study. A row has the same colour in all of them."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfdefect.reports.drawing import PALETTE, class_colour
from tfdefect.reports.page import plot_text
from tfdefect.studies.rows import HEADLINE, Comparison, Row

# file name: (column of history.csv, title, factor)
CURVES = {
    "training-loss": ("loss", "Training loss", 1),
    "validation-loss": ("val_loss", "Validation loss", 1),
    "validation-map50": ("val_map50", "Validation mAP50", 100),
}


def study_plots(comparison: Comparison) -> dict[str, Figure]:
    """By file name; only those that have something to show."""
    rows = comparison.rows
    plots = {"accuracy": _accuracy(rows), "latency": latency_plot(rows)}
    if comparison.axis:
        plots["sweep"] = _sweep(rows, comparison.axis)
    plots |= {name: _curves(rows, *curve) for name, curve in CURVES.items()}
    return {name: figure for name, figure in plots.items() if figure.axes[0].has_data()}


def latency_plot(rows: Sequence[Row], column: str = HEADLINE) -> Figure:
    figure, axes = _axes("Accuracy against latency", "ms a photo", column)
    for index, row in enumerate(rows):
        if "ms" in row.cost and (mean := row.mean(column)) is not None:
            shape = "os^D"[index // len(PALETTE) % 4]  # where the colours repeat
            colour, name = class_colour(index), plot_text(row.name)
            axes.errorbar(row.cost["ms"], mean, row.spread(column), fmt=shape, color=colour, label=name, capsize=3)
    axes.update_datalim([(0, 0)], updatey=False)
    axes.autoscale_view()
    axes.set_xlim(left=0)
    _legend(figure)
    return figure


def _accuracy(rows: Sequence[Row]) -> Figure:
    figure, axes = _axes("Each run, and the mean with its spread", HEADLINE, "")
    figure.set_figheight(max(figure.get_figheight(), 1.2 + 0.25 * len(rows)))
    for index, row in enumerate(rows):
        if values := row.values(HEADLINE):
            axes.errorbar(statistics.fmean(values), index, None, row.spread(HEADLINE), "o", color=class_colour(index))
            axes.plot(values, [index] * len(values), "|", color=class_colour(index), markersize=11)
    if published := [(row.paper[HEADLINE], index) for index, row in enumerate(rows) if HEADLINE in row.paper]:
        axes.plot(*zip(*published, strict=True), "kx", label="paper, on its own photos")
    axes.set_yticks(range(len(rows)), [plot_text(row.name) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    _legend(figure)
    return figure


def _sweep(rows: Sequence[Row], setting: str) -> Figure:
    figure, axes = _axes("Sweep", plot_text(setting), "%")
    for column, style in ((HEADLINE, "ko-"), (f"{HEADLINE} small", "ks--")):
        points = [(row.at, row.mean(column), row.spread(column) or 0) for row in rows]
        if known := sorted(point for point in points if None not in point):
            places, means, spreads = zip(*known, strict=True)
            axes.errorbar(places, means, spreads, fmt=style, capsize=3, label=column)
            axes.set_xticks(places)
    _legend(figure)
    return figure


def _curves(rows: Sequence[Row], column: str, title: str, factor: float) -> Figure:
    """The mean over a row's runs, in a band from the lowest to the highest."""
    figure, axes = _axes(title, "epoch", "")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for index, row in enumerate(rows):
        by_epoch = defaultdict(list)
        for line in (line for repeat in row.repeats for line in repeat.history if line.get(column)):
            by_epoch[int(line["epoch"])].append(factor * float(line[column]))
        if epochs := sorted(by_epoch):
            low, mean, high = ([pick(by_epoch[epoch]) for epoch in epochs] for pick in (min, statistics.fmean, max))
            colour, marker = class_colour(index), "." if len(epochs) < 40 else ""
            axes.plot(epochs, mean, marker=marker, color=colour, label=plot_text(row.name))
            axes.fill_between(epochs, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_ylim(bottom=0)
    _legend(figure)
    return figure


def _axes(title: str, x_name: str, y_name: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_name, ylabel=y_name)
    axes.grid(color="#e6e9ee")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _legend(figure: Figure) -> None:
    if names := figure.axes[0].get_legend_handles_labels()[1]:
        columns = max(1, min(4, 72 // (max(map(len, names)) + 5)))
        figure.legend(loc="outside lower center", ncols=columns, fontsize=9, frameon=False)
