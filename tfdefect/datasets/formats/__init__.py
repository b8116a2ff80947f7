"""One module per label format: `find(listing)` gives its label files, and `read(listing, files)` their content."""

from tfdefect.datasets.formats import coco, cvat, label_studio, labelme, table, tfrecord, voc, yolo

READERS = {
    "coco": coco,
    "voc": voc,
    "yolo": yolo,
    "csv": table,
    "tfrecord": tfrecord,
    "cvat": cvat,
    "labelme": labelme,
    "label-studio": label_studio,
}
