"""File names inside an output folder."""

JOURNAL = "progress.sqlite"
CROPS = "crops"
ANNOTATED = "annotated"

PHOTOS_CSV = "photos.csv"
DETECTIONS_CSV = "detections.csv"
COCO_RESULTS = "detections.json"
GEOJSON = "photos.geojson"
CVAT = "cvat.xml"
LABEL_STUDIO = "label-studio.json"
LABEL_STUDIO_CONFIG = "label-studio-config.xml"
REPORT = "report.html"

# These are rewritten from the journal whenever a job ends.
SUMMARIES = (PHOTOS_CSV, DETECTIONS_CSV, COCO_RESULTS, GEOJSON, CVAT, LABEL_STUDIO, LABEL_STUDIO_CONFIG, REPORT)
