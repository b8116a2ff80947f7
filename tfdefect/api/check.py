"""`tfdefect.check_data`."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from tfdefect.datasets import select_split
from tfdefect.datasets.checks import check_dataset
from tfdefect.datasets.loading import DataPaths
from tfdefect.datasets.problems import Problems
from tfdefect.datasets.statistics import Fit, check_fit, class_table, measure_fit, split_table, target_labels
from tfdefect.media.photos import read_photo
from tfdefect.presets import preset
from tfdefect.records import Dataset
from tfdefect.reports.data_page import data_plots, write_data_page
from tfdefect.reports.drawing import draw_boxes
from tfdefect.tables import notebook_html, text_table
from tfdefect.training.resolve import resolve_config

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class DataCheck:
    dataset: Dataset
    problems: Problems
    fit: Fit | None  # None for a data set without boxes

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
        """One photo of a split (default: validation), with its labels drawn."""
        photo = select_split(self.dataset, split)[1][index]
        boxes, labels = photo.annotations.boxes, photo.annotations.labels
        return Image.fromarray(
            draw_boxes(read_photo(photo.path), boxes, labels, self.dataset.classes, longest_side=1280)
        )

    def plots(self) -> dict[str, Figure]:
        """Boxes by class, and their sizes against the anchors, by title."""
        return data_plots(self.dataset, self.fit) if self.fit else {}

    def write_page(self, path: str | os.PathLike[str], title: str = "Data check") -> Path:
        return write_data_page(Path(path), title, self.dataset, self.problems, self.fit)

    def __repr__(self) -> str:
        tables = [split_table(self.dataset), class_table(self.dataset, self.fit)] if self.dataset.splits else []
        return "\n\n".join([*map(text_table, tables), *self._remarks()])

    def _repr_html_(self) -> str:
        lines = [line for remark in self._remarks() for line in remark.splitlines()]
        return notebook_html([], split_table(self.dataset)) + notebook_html(lines, class_table(self.dataset, self.fit))

    def _remarks(self) -> list[str]:
        remarks = [f"Sizes are those of the training boxes, for {self.fit.view}."] if self.fit else []
        for heading, errors in (("Warnings", False), ("Errors", True)):
            summary = self.problems.summary(errors=errors)
            remarks.append(f"{heading}\n{summary}" if summary else f"No {heading.lower()}.")
        return remarks


def check_data(
    data: DataPaths, *, model: str = "cstd-lite", size: tuple[int, int] | None = None, format: str | None = None
) -> DataCheck:
    """Read and check a data set, and measure its boxes against the preset `model`, or its input of `size`."""
    config = preset(model).with_settings({"model.size": size} if size else {})
    dataset, problems = check_dataset(data, format)
    training = dataset.splits.get("train") or sum(dataset.splits.values(), ())
    fit = None
    if len(target_labels(training)):
        fit = measure_fit(training, resolve_config(config, replace(dataset, splits={"train": training})))
        problems += check_fit(fit, dataset.classes)
    return DataCheck(dataset, problems, fit)
