"""The page of `data check`: counts, box sizes against the anchors, sample photos and every problem."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from tfdefect.datasets.problems import Problems
from tfdefect.datasets.statistics import COVERED, SMALLEST_LEARNABLE, Fit, class_table, split_table
from tfdefect.media.photos import read_photo
from tfdefect.records import Dataset
from tfdefect.reports.drawing import PALETTE, class_colour, draw_boxes
from tfdefect.reports.page import figure_uri, picture_uri, plot_text, write_page

SAMPLES = 12
MOST_POINTS = 600  # of a class, in the plot of sizes


def write_data_page(path: Path, title: str, dataset: Dataset, problems: Problems, fit: Fit | None) -> Path:
    """`fit` is None for a data set without boxes."""
    return write_page(
        path,
        "data.html",
        title=title,
        errors=problems.by_kind(errors=True),
        warnings=problems.by_kind(errors=False),
        splits=split_table(dataset),
        classes=class_table(dataset, fit),
        fit=fit,
        covered=COVERED,
        plots={name: figure_uri(figure) for name, figure in data_plots(dataset, fit).items()} if fit else {},
        samples=list(_samples(dataset)),
    )


def data_plots(dataset: Dataset, fit: Fit) -> dict[str, Figure]:
    counts = np.bincount(fit.labels)
    shown = [label for label in np.argsort(-counts, kind="stable")[: len(PALETTE)] if counts[label]]
    names = [plot_text(dataset.classes[label][:24]) for label in shown]

    bars = Figure(figsize=(5.6, 3.8), layout="constrained")
    axes = bars.add_subplot(title="Training boxes by class", xlabel="boxes")
    axes.bar_label(axes.barh(range(len(shown)), counts[shown], color=list(map(class_colour, shown))), padding=3)
    axes.set_yticks(range(len(shown)), names)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)

    sizes = Figure(figsize=(5.6, 3.8), layout="constrained")
    axes = sizes.add_subplot(title="Box sizes in the input", xlabel="width, px", ylabel="height, px")
    for label, name in zip(shown, names, strict=True):
        points = np.random.default_rng(0).permutation(fit.input_sizes[fit.labels == label])[:MOST_POINTS]
        axes.plot(*points.T, ".", markersize=4, alpha=0.6, color=class_colour(label), label=name)
    axes.plot(*fit.anchors.T, "+", markersize=9, color="black", label="anchors")
    axes.axvline(SMALLEST_LEARNABLE, color="#b3261e", linewidth=0.8, label=f"{SMALLEST_LEARNABLE} px")
    axes.axhline(SMALLEST_LEARNABLE, color="#b3261e", linewidth=0.8)
    axes.loglog(base=2)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    sizes.legend(loc="outside right center", fontsize=8, frameon=False)
    return {"Training boxes by class": bars, "Box sizes in the input": sizes}


def _samples(dataset: Dataset) -> Iterator[dict[str, str]]:
    """Photos taken at random, but with one of each class among them as far as there is room."""
    photos = [(split, photo) for split, own in dataset.splits.items() for photo in own]
    order = np.random.default_rng(0).permutation(len(photos)).tolist()
    example = {label: index for index in order[::-1] for label in photos[index][1].annotations.labels.tolist()}
    for index in list(dict.fromkeys([*example.values(), *order]))[:SAMPLES]:
        split, photo = photos[index]
        objects = photo.annotations
        picture = draw_boxes(read_photo(photo.path), objects.boxes, objects.labels, dataset.classes, longest_side=560)
        yield {"uri": picture_uri(picture), "name": photo.name, "about": f"{split}, {photo.width}×{photo.height}"}
