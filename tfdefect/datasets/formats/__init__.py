"""One module per label format, with these functions:

- `find(listing)` returns the format's label files, and `read(listing, files)` their content.
- `write(folder, dataset)`, if present, writes labels only, and returns the folder it made for each split's photos.
"""

from tfdefect.datasets.formats import coco, csv, cvat, label_studio, labelme, tfrecord, voc, yolo

READERS = {
    "coco": coco,
    "voc": voc,
    "yolo": yolo,
    "csv": csv,
    "tfrecord": tfrecord,
    "cvat": cvat,
    "labelme": labelme,
    "label-studio": label_studio,
}
WRITERS = {"coco": coco.write, "yolo": yolo.write, "voc": voc.write}
