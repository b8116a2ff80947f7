"""Everything that a study writes: `report.html`, `table.md`, `table.csv`, `runs.csv` and `plots/`."""

from pathlib import Path

from tfdefect.files import replacing, write_text
from tfdefect.media.photos import read_photo
from tfdefect.reports.drawing import draw_boxes
from tfdefect.reports.page import figure_uri, picture_uri, write_page
from tfdefect.studies.plots import study_plots
from tfdefect.studies.rows import Comparison
from tfdefect.studies.tables import markdown, notes_of, readable_tables, repeats_csv, summary_csv

PICTURE_SIDE = 640


def write_study(folder: Path, comparison: Comparison) -> Path:
    """Write the files and return the page's path."""
    write_text(folder / "table.md", markdown(comparison))
    write_text(folder / "table.csv", summary_csv(comparison))
    write_text(folder / "runs.csv", repeats_csv(comparison))
    plots = study_plots(comparison)
    with replacing(folder / "plots") as partial:
        partial.mkdir()
        for name, figure in plots.items():
            figure.savefig(partial / f"{name}.png", dpi=150)
    return write_page(
        folder / "report.html",
        "study.html",
        title=comparison.title,
        notes=notes_of(comparison),
        tables=readable_tables(comparison),
        plots={name: figure_uri(figure) for name, figure in plots.items()},
        photos=[(photo.name, _side_by_side(comparison, index)) for index, photo in enumerate(comparison.photos)],
        rows=[row for row in comparison.rows if row.repeats],
        pretraining=comparison.pretraining,
    )


def _side_by_side(comparison: Comparison, index: int) -> list[tuple[str, str]]:
    """(caption, picture) of one photo's labels, then of each row's boxes on it."""
    photo = comparison.photos[index]
    pixels, labelled = read_photo(photo.path), photo.annotations
    found = [(row.name, row.boxes[index]) for row in comparison.rows if row.boxes]
    panels = [("labels", labelled.boxes[~labelled.ignore], labelled.labels[~labelled.ignore], None)]
    return [
        (name, picture_uri(draw_boxes(pixels, boxes, labels, comparison.classes, scores, longest_side=PICTURE_SIDE)))
        for name, boxes, labels, scores in (
            *panels,
            *((name, one.boxes, one.labels, one.scores) for name, one in found),
        )
    ]
