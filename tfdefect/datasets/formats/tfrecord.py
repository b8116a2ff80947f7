"""TFRecord files as the TensorFlow Object Detection API writes them, read without TensorFlow."""

import re
from pathlib import Path

from tfdefect.cache import store_photo
from tfdefect.datasets.formats.tf_example import Features, read_examples
from tfdefect.datasets.labels import StatedObject, StatedPhoto, StatedSet
from tfdefect.datasets.listing import Listing, shared_parts
from tfdefect.datasets.parsing import read_text


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".tfrecord", ".tfrecords", ".record", ".records", ".tfrec")


def read(listing: Listing, files: list[Path]) -> StatedSet:
    stated = StatedSet()
    for file in sorted(files, key=lambda file: listing.split_of_file(file) != "train"):
        with listing.problems.reading(file):
            split, names = listing.split_of_file(file), _label_map(listing, file)
            stated.declare(split, names)
            for number, features in enumerate(read_examples(file), 1):
                with listing.problems.reading(file, entry := f"record {number}"):
                    filename = b"".join(features.get("image/filename", [])).decode() or f"{file.stem}-{number}"
                    width, height = (sum(features.get(f"image/{side}", [])) for side in ("width", "height"))
                    objects = _objects(features, names, file, entry)
                    content = b"".join(features.get("image/encoded", []))
                    if not (path := store_photo(content) if content else listing.find_photo(filename, file, split)):
                        listing.report_missing(f"{filename}, whose image/encoded is empty", file, entry)
                        continue
                    stated.photos.append(
                        StatedPhoto(path, split, file, objects, (width, height), relative=True, name=filename)
                    )
    return stated


def _objects(features: Features, names: dict[int, str], file: Path, entry: str) -> list[StatedObject]:
    corners = [features.get(f"image/object/bbox/{corner}", []) for corner in ("xmin", "ymin", "xmax", "ymax")]
    classes = [text.decode().strip() for text in features.get("image/object/class/text", [])]
    numbers = features.get("image/object/class/label", [])
    if not classes and (unnamed := set(numbers) - set(names)):
        raise ValueError(f"class {min(unnamed)} has no name; put the label map (.pbtxt) beside the records")
    classes = classes or [names[number] for number in numbers]
    extras = [features.get(f"image/object/{key}") or [0] * len(classes) for key in ("difficult", "is_crowd", "area")]
    if any(len(values) != len(classes) for values in corners + extras):
        raise ValueError("its lists of classes and corners differ in length")
    if any(value > 1.5 for values in corners for value in values):
        raise ValueError("its corners look like pixels, but must be fractions of the photo's size, from 0 to 1")
    return [
        StatedObject(
            name, (x0, y0, x1, y1), file, entry, bool(difficult or crowd), bool(crowd), area if area > 1 else None
        )
        for name, x0, y0, x1, y1, difficult, crowd, area in zip(classes, *corners, *extras, strict=True)
    ]


def _label_map(listing: Listing, file: Path) -> dict[int, str]:
    """Class names by id, from the nearest `.pbtxt` file."""
    nearest = max(listing.files(".pbtxt"), key=lambda path: shared_parts(path.parts, file.parts), default=None)
    names = {}
    for item in re.split(r"\bitem\s*:?\s*\{", read_text(nearest) if nearest else "")[1:]:
        texts = {key: text for key, _, text in re.findall(r"""\b(name|display_name)\s*:\s*(["'])(.*?)\2""", item)}
        if texts and (number := re.search(r"\bid\s*:\s*(\d+)", item)):
            names[int(number[1])] = texts.get("display_name") or texts["name"]
    return dict(sorted(names.items()))
