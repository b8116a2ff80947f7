"""The plots of a study. A row has the same colour in all of them."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfdefect.reports.drawing import PALETTE, class_colour
from tfdefect.reports.plotting import escape_label, new_plot
from tfdefect.studies.rows import MAIN_METRIC, Comparison, ComparisonRow

FIGSIZE = (6.4, 4.4)  # inches
# file name: (column of history.csv, title, factor)
HISTORY_PLOTS = {
    "training-loss": ("loss", "Training loss", 1),
    "validation-loss": ("val_loss", "Validation loss", 1),
    "validation-map50": ("val_map50", "Validation mAP50", 100),
}


def study_plots(comparison: Comparison) -> dict[str, Figure]:
    """By file name; only those that have something to show."""
    rows = comparison.rows
    plots = {"accuracy": _accuracy_plot(rows), "latency": latency_plot(rows)}
    if comparison.sweep_setting:
        plots["sweep"] = _sweep_plot(rows, comparison.sweep_setting)
    plots |= {name: _history_plot(rows, *curve) for name, curve in HISTORY_PLOTS.items()}
    return {name: figure for name, figure in plots.items() if figure.axes[0].has_data()}


def latency_plot(rows: Sequence[ComparisonRow]) -> Figure:
    figure, axes = new_plot("Accuracy against latency", "ms a photo", MAIN_METRIC, figsize=FIGSIZE)
    for index, row in enumerate(rows):
        if "ms" in row.cost and (mean := row.mean(MAIN_METRIC)) is not None:
            marker = "os^D"[index // len(PALETTE) % 4]  # tells rows apart once the colours repeat
            colour, name = class_colour(index), escape_label(row.name)
            axes.errorbar(row.cost["ms"], mean, row.std(MAIN_METRIC), fmt=marker, color=colour, label=name, capsize=3)
    axes.update_datalim([(0, 0)], updatey=False)
    axes.autoscale_view()
    axes.set_xlim(left=0)
    _add_legend(figure)
    return figure


def _accuracy_plot(rows: Sequence[ComparisonRow]) -> Figure:
    height = max(FIGSIZE[1], 1.2 + 0.25 * len(rows))
    figure, axes = new_plot("Each run, and the mean with its spread", MAIN_METRIC, figsize=(FIGSIZE[0], height))
    for index, row in enumerate(rows):
        if values := row.values(MAIN_METRIC):
            axes.errorbar(statistics.fmean(values), index, None, row.std(MAIN_METRIC), "o", color=class_colour(index))
            axes.plot(values, [index] * len(values), "|", color=class_colour(index), markersize=11)
    if published := [(row.paper[MAIN_METRIC], index) for index, row in enumerate(rows) if MAIN_METRIC in row.paper]:
        axes.plot(*zip(*published, strict=True), "kx", label="paper, on its own photos")
    axes.set_yticks(range(len(rows)), [escape_label(row.name) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    _add_legend(figure)
    return figure


def _sweep_plot(rows: Sequence[ComparisonRow], setting: str) -> Figure:
    figure, axes = new_plot("Sweep", escape_label(setting), "%", figsize=FIGSIZE)
    for column, style in ((MAIN_METRIC, "ko-"), (f"{MAIN_METRIC} small", "ks--")):
        points = [(row.sweep_value, row.mean(column), row.std(column) or 0) for row in rows]
        if known := sorted(point for point in points if None not in point):
            xs, means, stds = zip(*known, strict=True)
            axes.errorbar(xs, means, stds, fmt=style, capsize=3, label=column)
            axes.set_xticks(xs)
    _add_legend(figure)
    return figure


def _history_plot(rows: Sequence[ComparisonRow], column: str, title: str, factor: float) -> Figure:
    """The mean over a row's runs, in a band from the lowest to the highest."""
    figure, axes = new_plot(title, "epoch", figsize=FIGSIZE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for index, row in enumerate(rows):
        by_epoch = defaultdict(list)
        for record in (record for run in row.runs for record in run.history if record.get(column)):
            by_epoch[int(record["epoch"])].append(factor * float(record[column]))
        if epochs := sorted(by_epoch):
            low, mean, high = ([reduce(by_epoch[epoch]) for epoch in epochs] for reduce in (min, statistics.fmean, max))
            colour, marker = class_colour(index), "." if len(epochs) < 40 else ""
            axes.plot(epochs, mean, marker=marker, color=colour, label=escape_label(row.name))
            axes.fill_between(epochs, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_ylim(bottom=0)
    _add_legend(figure)
    return figure


def _add_legend(figure: Figure) -> None:
    if names := figure.axes[0].get_legend_handles_labels()[1]:
        columns = max(1, min(4, 72 // (max(map(len, names)) + 5)))
        figure.legend(loc="outside lower center", ncols=columns, fontsize=9, frameon=False)
