"""TFRecord files as the TensorFlow Object Detection API writes them, read without TensorFlow."""

import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from tfdefect.cache import store_photo
from tfdefect.datasets.labels import MAX_FRACTION, RawLabels, RawObject, RawPhoto, refuse_rotation
from tfdefect.datasets.listing import Listing, common_prefix_length
from tfdefect.errors import UserError
from tfdefect.limits import MAX_PHOTO_BYTES, check_size
from tfdefect.parsing import read_text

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


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    for file in sorted(files, key=lambda file: listing.split_of_file(file) != "train"):
        with listing.problems.catch(file):
            split, names = listing.split_of_file(file), _label_map(listing, file)
            raw.add_categories(split, names)
            for number, features in enumerate(_read_examples(file), 1):
                filename = b"".join(features.get("image/filename", [])).decode() or f"{file.stem}-{number}"
                with listing.problems.catch(file, entry := f"record {number}", filename):
                    width, height = (sum(features.get(f"image/{side}", [])) for side in ("width", "height"))
                    objects = _parse_objects(features, names, file, entry)
                    if content := b"".join(features.get("image/encoded", [])):
                        path, size = store_photo(content), (width, height)
                        raw.photos.append(RawPhoto(path, split, file, objects, size, True, name=filename))
                    elif photo := listing.match(file, split, filename, line=f"{entry}, whose image/encoded is empty"):
                        raw.photos.append(replace(photo, objects=objects, size=(width, height), relative=True))
    return raw


def _parse_objects(features: dict[str, Any], label_map: dict[int, str], file: Path, entry: str) -> list[RawObject]:
    corners = [features.get(f"image/object/bbox/{corner}", []) for corner in ("xmin", "ymin", "xmax", "ymax")]
    if not corners[0] and (unknown := [key for key in features if features[key] and re.search("box|object|xmin", key)]):
        raise ValueError(f"it has {min(unknown)}, but no image/object/bbox/xmin")
    refuse_rotation({key.rpartition("/")[2]: int(any(values)) for key, values in features.items()})
    class_names = [text.decode().strip() for text in features.get("image/object/class/text", [])]
    labels = features.get("image/object/class/label", [])
    if not class_names and (unnamed := set(labels) - set(label_map)):
        raise ValueError(f"class {min(unnamed)} has no name; put the label map (.pbtxt) beside the records")
    class_names = class_names or [label_map[label] for label in labels]
    zeros = [0] * len(class_names)
    extras = [features.get(f"image/object/{key}") or zeros for key in ("difficult", "is_crowd", "area")]
    if any(len(values) != len(class_names) for values in corners + extras):
        raise ValueError("its lists of classes and corners differ in length")
    if any(value > MAX_FRACTION for values in corners for value in values):
        raise ValueError("its corners look like pixels, but must be fractions of the photo's size, from 0 to 1")
    return [
        RawObject(name, box, file, entry, bool(difficult or crowd), bool(crowd), area if area > 1 else None)
        for name, box, difficult, crowd, area in zip(class_names, zip(*corners, strict=True), *extras, strict=True)
    ]


def _label_map(listing: Listing, file: Path) -> dict[int, str]:
    """Class names by id, from the nearest `.pbtxt` file."""
    nearest = max(listing.files(".pbtxt"), key=lambda path: common_prefix_length(path.parts, file.parts), default=None)
    names = {}
    for item in re.split(r"\bitem\s*:?\s*\{", read_text(nearest) if nearest else "")[1:]:
        texts = {key: text for key, _, text in re.findall(r"""\b(name|display_name)\s*:\s*(["'])(.*?)\2""", item)}
        if texts and (number := re.search(r"\bid\s*:\s*(\d+)", item)):
            names[int(number[1])] = texts.get("display_name") or texts["name"]
    return dict(sorted(names.items()))


def _read_examples(file: Path) -> Iterator[dict[str, list[Any]]]:
    """Each record's features by name. One record is in memory at a time."""
    with file.open("rb") as stream:
        for number in itertools.count(1):
            if not (header := stream.read(12)):
                return
            damaged = UserError(f"{file} (record {number}): cut short, damaged or compressed")
            if header[8:] != _masked_crc(header[:8]):
                raise damaged
            check_size(f"{file} (record {number})", length := int.from_bytes(header[:8], "little"), MAX_PHOTO_BYTES)
            content = stream.read(length)
            if stream.read(4) != _masked_crc(content):
                raise damaged
            try:
                entries = _example_class().FromString(content).features.entries
            except message.DecodeError as error:
                raise damaged from error
            yield {e.key: [*e.feature.bytes.value, *e.feature.floats.value, *e.feature.integers.value] for e in entries}


def _masked_crc(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@cache
def _example_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
