"""One module per label format: `find(listing)` gives its label files, and `read(listing, files)` their content."""

from tfdefect.datasets.formats import coco

READERS = {"coco": coco}
