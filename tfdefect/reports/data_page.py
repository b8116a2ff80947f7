"""The page of `data check`: counts, box sizes against the anchors, sample photos and every problem."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from tfdefect.datasets.problems import UNKNOWN_FRAME, Problems
from tfdefect.datasets.statistics import COVERAGE_IOU, MIN_BOX_SIZE, BoxStats
from tfdefect.errors import UserError
from tfdefect.media.photos import read_photo
from tfdefect.ops.letterbox import pad
from tfdefect.records import Dataset
from tfdefect.reports.data_tables import class_table, split_table
from tfdefect.reports.drawing import PALETTE, class_colour, draw_labels, draw_outlines
from tfdefect.reports.page import image_uri, write_page
from tfdefect.reports.plotting import escape_label, figure_uris, new_plot

NUM_SAMPLES, NUM_PROBLEM_PICTURES = 12, 6  # the second for each kind
PICTURE_SIZE, PROBLEM_COLOUR = 960, "#ff2fd0"
MAX_POINTS = 600  # per class, in the scatter plot of box sizes


def write_data_page(path: Path, title: str, dataset: Dataset, problems: Problems, fit: BoxStats | None) -> Path:
    """`fit` is None for a data set without boxes."""
    return write_page(
        path,
        "data.html",
        title=title,
        errors=problems.by_kind(errors=True),
        warnings=problems.by_kind(errors=False),
        pictures=_problem_pictures(problems),
        split_table=split_table(dataset),
        class_table=class_table(dataset, fit),
        fit=fit,
        covered=COVERAGE_IOU,
        plots=figure_uris(data_plots(dataset, fit)) if fit else {},
        samples=list(_samples(dataset, {problem.detail for problem in problems if problem.kind == UNKNOWN_FRAME})),
    )


def data_plots(dataset: Dataset, fit: BoxStats) -> dict[str, Figure]:
    counts = np.bincount(fit.labels)
    shown = [label for label in np.argsort(-counts, kind="stable")[: len(PALETTE)] if counts[label]]
    names = [escape_label(dataset.classes[label][:24]) for label in shown]

    bars, axes = new_plot("Training boxes by class", "boxes", grid=False)
    axes.bar_label(axes.barh(range(len(shown)), counts[shown], color=list(map(class_colour, shown))), padding=3)
    axes.set_yticks(range(len(shown)), names)
    axes.invert_yaxis()

    sizes, axes = new_plot("Box sizes in the input", "width, px", "height, px", grid=False)
    for label, name in zip(shown, names, strict=True):
        points = np.random.default_rng(0).permutation(fit.input_sizes[fit.labels == label])[:MAX_POINTS]
        axes.plot(*points.T, ".", markersize=4, alpha=0.6, color=class_colour(label), label=name)
    axes.plot(*fit.anchors.T, "+", markersize=9, color="black", label="anchors")
    axes.axvline(MIN_BOX_SIZE, color="#b3261e", linewidth=0.8, label=f"{MIN_BOX_SIZE} px")
    axes.axhline(MIN_BOX_SIZE, color="#b3261e", linewidth=0.8)
    axes.loglog(base=2)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    sizes.legend(loc="outside right center", fontsize=8, frameon=False)
    return {"Training boxes by class": bars, "Box sizes in the input": sizes}


def _problem_pictures(problems: Problems) -> dict[str, list[dict[str, str]]]:
    """By kind, the first few photos with the boxes in question; two photos that are compared stand side by side."""
    pictures: dict[str, list[dict[str, str]]] = defaultdict(list)
    for problem in problems:
        if problem.photos and len(pictures[problem.kind]) < NUM_PROBLEM_PICTURES:
            outlines = [(np.array(box), PROBLEM_COLOUR) for box in problem.boxes if np.isfinite(box).all()]
            with suppress(UserError):  # damage is a problem of its own
                size = PICTURE_SIZE // len(problem.photos)
                parts = [draw_outlines(read_photo(path), outlines, size) for path in problem.photos]
                height = max(len(part) for part in parts)
                image = np.hstack([pad(part, (height, part.shape[1])) for part in parts])
                pictures[problem.kind].append({"uri": image_uri(image), "about": problem.detail})
    return dict(pictures)


def _samples(dataset: Dataset, turned: set[str]) -> Iterator[dict[str, str]]:
    """Random photos, starting with some of those `turned` by EXIF in an unknown frame, and one of each class."""
    photos = [(split, photo) for split, split_photos in dataset.splits.items() for photo in split_photos]
    order = np.random.default_rng(0).permutation(len(photos)).tolist()
    index_by_label = {label: index for index in order[::-1] for label in photos[index][1].annotations.labels.tolist()}
    doubtful = [index for index in order if str(photos[index][1].path) in turned][:3]
    for index in list(dict.fromkeys([*doubtful, *index_by_label.values(), *order]))[:NUM_SAMPLES]:
        split, photo = photos[index]
        image = draw_labels(photo, dataset.classes, PICTURE_SIZE)
        about = f"{split}, {photo.width}×{photo.height}"
        about += ". Turned by its EXIF tag: do the boxes lie on their objects?" * (str(photo.path) in turned)
        yield {"uri": image_uri(image), "name": photo.name, "about": about}
