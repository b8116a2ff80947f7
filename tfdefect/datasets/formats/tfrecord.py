"""TFRecord files as the TensorFlow Object Detection API writes them, read without TensorFlow."""

import itertools
import re
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from tfdefect.cache import store_photo
from tfdefect.datasets.labels import StatedObject, StatedPhoto, StatedSet
from tfdefect.datasets.listing import Listing, shared_parts
from tfdefect.datasets.parsing import read_text
from tfdefect.errors import UserError
from tfdefect.limits import MAX_PHOTO_BYTES, check_size

Features = dict[str, list[Any]]

# The wire layout of example.proto and feature.proto, whose own classes come only with all of TensorFlow.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Integers" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type {
  name: "Feature"
  field { name: "bytes" number: 1 type_name: "Bytes" }
  field { name: "floats" number: 2 type_name: "Floats" }
  field { name: "integers" number: 3 type_name: "Integers" }
}
message_type {
  name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "feature" number: 2 type_name: "Feature" }
}
message_type { name: "Features" field { name: "entries" number: 1 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""


def find(listing: Listing) -> list[Path]:
    return listing.label_files(".tfrecord", ".tfrecords", ".record", ".records", ".tfrec")


def read(listing: Listing, files: list[Path]) -> StatedSet:
    stated = StatedSet()
    for file in sorted(files, key=lambda file: listing.split_of_file(file) != "train"):
        with listing.problems.reading(file):
            split, names = listing.split_of_file(file), _label_map(listing, file)
            stated.declare(split, names)
            for number, features in enumerate(_read_examples(file), 1):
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


def _read_examples(file: Path) -> Iterator[Features]:
    """Each record's features by name. One record is in memory at a time."""
    with file.open("rb") as stream:
        for number in itertools.count(1):
            if not (header := stream.read(12)):
                return
            damaged = UserError(f"{file} (record {number}): cut short, damaged or compressed")
            if header[8:] != _checksum(header[:8]):
                raise damaged
            check_size(f"{file} (record {number})", length := int.from_bytes(header[:8], "little"), MAX_PHOTO_BYTES)
            content = stream.read(length)
            if stream.read(4) != _checksum(content):
                raise damaged
            try:
                entries = _example_class().FromString(content).features.entries
            except message.DecodeError as error:
                raise damaged from error
            yield {e.key: [*e.feature.bytes.value, *e.feature.floats.value, *e.feature.integers.value] for e in entries}


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@cache
def _example_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
