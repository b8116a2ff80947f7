"""The TFRecord container and its `tf.train.Example` messages."""

import itertools
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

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


def read_examples(file: Path) -> Iterator[Features]:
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
