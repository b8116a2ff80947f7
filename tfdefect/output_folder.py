"""File names inside the output folder of `predict`."""

from pathlib import Path

JOURNAL = "progress.sqlite"
CROPS = "crops"
PREVIEWS = "previews"
ANNOTATED = "annotated"
PICTURES = (CROPS, PREVIEWS, ANNOTATED)

PHOTOS_CSV = "photos.csv"
DETECTIONS_CSV = "detections.csv"
COCO_RESULTS = "detections.json"
GEOJSON = "photos.geojson"
DEFECTS_CSV = "defects.csv"
DEFECTS_GEOJSON = "defects.geojson"
DEFECTS_KML = "defects.kml"
CVAT = "cvat.xml"
LABEL_STUDIO = "label-studio.json"
LABEL_STUDIO_CONFIG = "label-studio-config.xml"
REPORT = "report.html"

# These are rewritten from the journal whenever a job ends.
SUMMARIES = (
    *(PHOTOS_CSV, DETECTIONS_CSV, COCO_RESULTS, GEOJSON, DEFECTS_CSV, DEFECTS_GEOJSON, DEFECTS_KML),
    *(CVAT, LABEL_STUDIO, LABEL_STUDIO_CONFIG, REPORT),
)


def holds_our_pictures(folder: Path) -> bool:
    """Whether these are a job's crops, previews or annotated copies, which are never input."""
    return folder.name in PICTURES and (folder.parent / JOURNAL).exists()
