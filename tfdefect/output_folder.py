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

# The output folder of a job on Ray has some of those summaries, and an output folder like the above for each flight.
SEASON = "tfdefect-season.json"
FLIGHTS = "flights"
FLIGHTS_CSV = "flights.csv"

# Folders that are never input, each with the file beside it that shows it to be ours.
PICTURE_FOLDER_MARKERS = dict.fromkeys(PICTURES, JOURNAL) | {FLIGHTS: SEASON}


def holds_our_pictures(folder: Path) -> bool:
    """Whether these are a job's crops, previews or annotated copies."""
    return folder.name in PICTURE_FOLDER_MARKERS and (folder.parent / PICTURE_FOLDER_MARKERS[folder.name]).exists()
