"""Everything that a study writes: `report.html`, `table.md`, `table.csv`, `runs.csv` and `plots/`."""

from functools import partial
from pathlib import Path

from tfdefect.files import replacing, write_text
from tfdefect.media.photos import read_photo
from tfdefect.reports.drawing import draw_boxes
from tfdefect.reports.page import image_uri, write_page
from tfdefect.reports.plotting import figure_uris
from tfdefect.studies.plots import study_plots
from tfdefect.studies.rows import Comparison
from tfdefect.studies.tables import display_tables, markdown, runs_csv, summary_csv, table_notes

IMAGE_SIDE = 640  # pixels


def write_study(folder: Path, comparison: Comparison) -> Path:
    """Write the files and return the page's path."""
    write_text(folder / "table.md", markdown(comparison))
    write_text(folder / "table.csv", summary_csv(comparison))
    write_text(folder / "runs.csv", runs_csv(comparison))
    plots = study_plots(comparison)
    with replacing(folder / "plots") as plots_folder:
        plots_folder.mkdir()
        for name, figure in plots.items():
            figure.savefig(plots_folder / f"{name}.png", dpi=150)
    return write_page(
        folder / "report.html",
        "study.html",
        title=comparison.title,
        notes=table_notes(comparison),
        tables=display_tables(comparison),
        plots=figure_uris(plots),
        photos=[(photo.name, _side_by_side(comparison, index)) for index, photo in enumerate(comparison.photos)],
        rows=[row for row in comparison.rows if row.runs],
        pretraining=comparison.pretraining,
    )


def _side_by_side(comparison: Comparison, index: int) -> list[tuple[str, str]]:
    """(caption, image URI) of one photo with its ground truth, then with each row's detections."""
    pixels, gt = read_photo(comparison.photos[index].path), comparison.photos[index].annotations
    draw = partial(draw_boxes, pixels, class_names=comparison.class_names, longest_side=IMAGE_SIDE)
    panels = [("labels", image_uri(draw(gt.boxes[~gt.ignore], gt.labels[~gt.ignore])))]
    for row in comparison.rows:
        if row.detections:
            detections = row.detections[index]
            panels.append((row.name, image_uri(draw(detections.boxes, detections.labels, scores=detections.scores))))
    return panels
