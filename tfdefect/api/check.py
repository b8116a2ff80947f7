"""`tfdefect.check_data`."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from tfdefect.config import preset
from tfdefect.datasets import select_split
from tfdefect.datasets.checks import check_dataset
from tfdefect.datasets.loading import DataPaths
from tfdefect.datasets.problems import Problems
from tfdefect.datasets.statistics import BoxStats, check_box_sizes, compute_box_stats, target_labels
from tfdefect.records import Dataset
from tfdefect.reports.data_page import data_plots, write_data_page
from tfdefect.reports.data_tables import class_table, split_table
from tfdefect.reports.drawing import draw_labels
from tfdefect.tables import notebook_html, text_table
from tfdefect.training.resolve import resolve_config
from tfdefect.urls import local_path
from tfdefect.verdicts import describe_classes

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class DataCheck:
    """The result of `check_data`. Printing it shows the counts and the first problems of each kind."""

    dataset: Dataset
    problems: Problems
    box_stats: BoxStats | None  # None for a data set without boxes

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each labelled box, in its photo's pixels. Needs pandas."""
        import pandas

        rows = [
            (split, photo.name, self.dataset.classes[label], *box, ignored)
            for split, photos in self.dataset.splits.items()
            for photo in photos
            for box, label, ignored in zip(
                photo.annotations.boxes, photo.annotations.labels, photo.annotations.ignore, strict=True
            )
        ]
        return pandas.DataFrame(rows, columns=["split", "photo", "class", "xmin", "ymin", "xmax", "ymax", "ignored"])

    def picture(self, index: int, split: str | None = None) -> Image.Image:
        """Photo number `index` of a split (default: validation), with its boxes drawn."""
        return Image.fromarray(draw_labels(select_split(self.dataset, split)[1][index], self.dataset.classes, 1280))

    def plots(self) -> dict[str, Figure]:
        """Matplotlib figures by title: boxes per class, and box sizes against the anchors."""
        return data_plots(self.dataset, self.box_stats) if self.box_stats else {}

    def write_page(self, path: str | os.PathLike[str], title: str = "Data check") -> Path:
        return write_data_page(local_path(path), title, self.dataset, self.problems, self.box_stats)

    def __repr__(self) -> str:
        tables = [split_table(self.dataset), class_table(self.dataset, self.box_stats)] if self.dataset.splits else []
        return "\n\n".join([*map(text_table, tables), *self._messages()])

    def _repr_html_(self) -> str:
        lines = [line for message in self._messages() for line in message.splitlines()]
        splits, per_class = split_table(self.dataset), class_table(self.dataset, self.box_stats)
        return notebook_html([], splits) + notebook_html(lines, per_class)

    def _messages(self) -> list[str]:
        messages = []
        if stats := self.box_stats:
            classes = describe_classes(self.dataset.classes, stats.config.detect.defect_classes or ())
            messages.append(f"{classes}\nSizes are those of the training boxes, for {stats.view}.")
        for heading, errors in (("Warnings", False), ("Errors", True)):
            summary = self.problems.summary(errors=errors)
            messages.append(f"{heading}\n{summary}" if summary else f"No {heading.lower()}.")
        return messages


def check_data(
    data: DataPaths, *, model: str = "cstd-lite", size: tuple[int, int] | None = None, **layout: Any
) -> DataCheck:
    """Check a data set's labels and photos, and compare its box sizes with a model's input and anchors.

    Args:
        data: A folder or label file, or several to merge.
        model: The preset whose input size and anchors are used.
        size: The input's (height, width) in pixels, instead of the preset's.
        **layout: `format`, `photos`, `labels`, `classes` and `exif`, as for `load_dataset`.

    Returns:
        A `DataCheck`. Errors in the data are listed in its `problems`, not raised.

    Example:
        >>> check = tfdefect.check_data("towers", model="ssd")
        >>> print(check)
        >>> check.picture(0).show()
    """
    config = preset(model).with_settings({"model.size": size} if size else {})
    dataset, problems = check_dataset(data, **layout)
    training = dataset.splits.get("train") or sum(dataset.splits.values(), ())
    box_stats = None
    if len(target_labels(training)):
        box_stats = compute_box_stats(training, resolve_config(config, replace(dataset, splits={"train": training})))
        problems += check_box_sizes(box_stats, dataset.classes)
    return DataCheck(dataset, problems, box_stats)
