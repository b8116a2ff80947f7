"""Dividing a season's files into flights, and flights into the batches that workers take."""

import hashlib
import json
import math
import re
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

from tfdefect.flight.sources import MediaSource
from tfdefect.storage.filesystem import Stat

MAX_FLIGHT_FILES = 20_000  # a larger folder is divided, so that each page opens and each join fits a worker
MAX_BATCH_FILES, MIN_BATCH_FILES = 128, 16
BATCHES_PER_WORKER = 4  # of what is left, so that batches shrink towards the end and workers finish together
_CAMERA_FOLDER = re.compile(r"(^|/)(DCIM/)?\d{3}[A-Z_][A-Z0-9_]{4}$")  # such as DCIM/100MEDIA, which holds 999 files


class Flight(NamedTuple):
    """A flight, with all or some of its files. They are packed, as the driver holds millions."""

    folder: str  # of its outputs, below `flights/`
    name: str
    size: int = 0  # in files
    files: bytes = b""

    def with_sources(self, sources: Sequence[MediaSource]) -> Self:
        packed = json.dumps([(source.name, source.content, source.stat) for source in sources]).encode()
        return self._replace(size=len(sources), files=zlib.compress(packed, 1))

    def sources(self) -> list[MediaSource]:
        unpacked = json.loads(zlib.decompress(self.files))
        return [MediaSource(name, location, stat and Stat(*stat)) for name, location, stat in unpacked]


def group_flights(
    sources: Iterable[MediaSource], root_name: str, divisions: Mapping[str, list[str]]
) -> tuple[list[Flight], dict[str, list[str]]]:
    """The flights of sorted `sources`; and for each folder, the names at which it is divided into parts.

    A folder keeps its earlier `divisions`, so that a file never moves to another flight when others are added.
    """
    by_folder = defaultdict(list)
    for source in sources:
        by_folder[_CAMERA_FOLDER.sub("", source.name.rpartition("/")[0])].append(source)
    flights, starts = [], {}
    for folder in sorted(by_folder, key=lambda folder: folder + "/" * bool(folder)):
        names = [source.name for source in by_folder[folder]]
        starts[folder] = divisions.get(folder, names[MAX_FLIGHT_FILES::MAX_FLIGHT_FILES])
        bounds = [0, *(bisect_left(names, start) for start in starts[folder]), len(names)]
        for part, (first, end) in enumerate(pairwise(bounds), 1):
            name = (folder or root_name) + f", part {part}" * bool(starts[folder])
            flights.append(Flight(_folder_name(name, folder), name).with_sources(by_folder[folder][first:end]))
    return flights, starts


def make_batches(flights: Sequence[Flight], workers: int) -> Iterator[Flight]:
    """Each holds photos of one flight, or one video."""
    left, shares = sum(flight.size for flight in flights), BATCHES_PER_WORKER * workers
    least = min(MIN_BATCH_FILES, math.ceil(left / shares))  # a small job too uses every worker
    for flight in flights:
        photos = []
        for source in flight.sources():
            if source.is_video:
                left -= 1
                yield flight.with_sources([source])
            else:
                photos.append(source)
        while photos:
            size = min(max(left // shares, least), MAX_BATCH_FILES)
            batch, photos = photos[:size], photos[size:]
            left -= len(batch)
            yield flight.with_sources(batch)


def _folder_name(name: str, folder: str) -> str:
    """Readable, distinct, and safe in a link or on any disk. Parquet's readers skip what starts with `.` or `_`."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name)[-60:].strip("-") or "flight"
    return f"{readable}-{hashlib.sha256(ascii((name, folder)).encode()).hexdigest()[:10]}"
