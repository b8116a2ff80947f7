"""Decoding and detection as a stream. Every input yields a result, in order, even if it cannot be read."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tfdefect.errors import PartlyRead, UserError
from tfdefect.flight.results import DetectedObject, Job, PhotoResult
from tfdefect.flight.sources import UNSUPPORTED_SUFFIXES, MediaSource, fetch_ahead, is_dangling, printable
from tfdefect.inference.pyramid import Picture, read_picture
from tfdefect.inference.views.viewer import Tiles, Viewer
from tfdefect.media.photos import count_pages
from tfdefect.media.position import Position, read_position, read_video_positions
from tfdefect.media.video import is_video, read_frames
from tfdefect.records import Detections, Examined
from tfdefect.threads import parallel_map, prefetch
from tfdefect.verdicts import Criteria, Status

DetectFn = Callable[[Iterable[Picture], Tiles], Iterator[Examined]]

VIEW_NAMES = {"whole": "whole", "tiled": "whole+tiles", "closer": "whole+closer"}


@dataclass(frozen=True, eq=False)
class Sample:
    """A photo or a video frame."""

    source: MediaSource
    pixels: Picture | None = None
    error: str = ""  # why there are no pixels
    is_intact: bool = False  # though it has no pixels: the part of a file that is not read
    frame: int | None = None
    seconds: float | None = None
    position: Position = field(default_factory=Position)
    last: bool = True  # of its file


def detect_sources(
    detect: DetectFn, job: Job, sources: Sequence[tuple[MediaSource, int]]
) -> Generator[tuple[Sample, PhotoResult]]:
    """Run `detect` on each (source, first frame), decoding ahead in threads."""
    criteria, decode = job.criteria, partial(_decode_photo, Viewer(job.model, job.tiles))
    pending: deque[Sample] = deque()

    def readable(samples: Iterable[list[Sample]]) -> Iterator[Picture]:
        for sample in chain.from_iterable(samples):
            pending.append(sample)
            if sample.pixels is not None:
                yield sample.pixels

    def unreadable() -> Iterator[tuple[Sample, PhotoResult]]:
        while pending and pending[0].pixels is None:
            sample = pending.popleft()
            status = Status.NOT_EXAMINED if sample.is_intact else Status.UNREADABLE
            yield sample, _result(sample, status=status, note=sample.error)

    def undecoded() -> Iterator[Sample]:
        for (source, error), (_, start) in zip(fetch_ahead(source for source, _ in sources), sources, strict=True):
            if error:
                yield Sample(source, error=_error_message(error, source))
            else:
                yield from _read_samples(source, job.every, start)

    with closing(prefetch(parallel_map(decode, undecoded()))) as samples:
        for detections in detect(readable(samples), job.tiles):
            yield from unreadable()
            sample = pending.popleft()
            yield sample, _detection_result(sample, detections, job.model.classes, criteria)
        yield from unreadable()


def _read_samples(source: MediaSource, every: int, start: int) -> Iterator[Sample]:
    """Frames come with their pixels, as a video decodes in order; photos get theirs in parallel, in `_decode_photo`."""
    path = source.path
    if isinstance(source.content, np.ndarray):
        yield Sample(source, source.content)
    elif path is None or source.suffix in UNSUPPORTED_SUFFIXES:  # some would decode, but only to their preview
        yield Sample(source, error=f"{source.suffix} files are not read; convert it to JPEG, TIFF or MP4")
    elif path.exists() and not path.is_file():  # reading a pipe would never end
        yield Sample(source, error="a folder that cannot be listed" if path.is_dir() else "not a regular file")
    elif is_dangling(path):
        yield Sample(source, error="a link to a file or folder that is not there")
    elif not is_video(path):
        yield Sample(source)
    else:
        held: list[Sample] = []  # until it is known which is the last
        position_at = read_video_positions(path)
        try:
            for number, seconds, pixels in read_frames(path, every, start):
                yield from held
                position = position_at(seconds)
                held = [Sample(source, pixels, frame=number, seconds=round(seconds, 3), position=position, last=False)]
        except UserError as error:
            held.append(Sample(source, error=_error_message(error, source), is_intact=isinstance(error, PartlyRead)))
        if held:
            yield from (*held[:-1], replace(held[-1], last=True))


def _decode_photo(viewer: Viewer, sample: Sample) -> list[Sample]:
    """The sample with its pixels, and after it one for any further pages of its file."""
    path = sample.source.path
    if path is None or sample.pixels is not None or sample.error:
        return [sample]
    sample = replace(sample, position=read_position(path))  # also of a damaged photo: it says where to fly again
    pixels = None
    try:
        pixels = read_picture(viewer, path)
        if (pages := count_pages(path)) > 1:
            raise PartlyRead(f"only the first of its {pages} pages is read; save each as a file")
    except UserError as error:
        rest = replace(sample, error=_error_message(error, sample.source), is_intact=isinstance(error, PartlyRead))
        return [rest] if pixels is None else [replace(sample, pixels=pixels, last=False), rest]
    return [replace(sample, pixels=pixels)]


def _error_message(error: UserError, source: MediaSource) -> str:
    return printable(str(error).removeprefix(f"{source.path or source.url}: ").removeprefix(f"{source.url} "))


def _detection_result(sample: Sample, found: Examined, names: Sequence[str], criteria: Criteria) -> PhotoResult:
    assert sample.pixels is not None
    height, width = sample.pixels.shape[:2]

    def objects(kept: Detections) -> list[DetectedObject]:
        boxes, is_defect = (
            np.clip(kept.boxes.astype(float), 0, [width, height] * 2).round(2),
            criteria.is_defect.tolist(),
        )
        return [
            DetectedObject(label=label, name=names[label], defect=is_defect[label], score=round(score, 5), box=box)
            for label, score, box in zip(kept.labels.tolist(), kept.scores.tolist(), boxes.tolist(), strict=True)
        ]

    status, note = criteria.verdict(found)
    return _result(
        sample,
        status=status,
        note=note,
        width=width,
        height=height,
        view=VIEW_NAMES[found.mode],
        tiles=found.views - 1,
        detections=objects(found[found.scores >= criteria.thresholds[found.labels]]),
        candidates=objects(found[criteria.candidates(found)]),
    )


def _result(sample: Sample, **fields: Any) -> PhotoResult:
    fields |= {"frame": sample.frame, "seconds": sample.seconds, "position": sample.position}
    return PhotoResult(photo=sample.source.name, path=sample.source.printable_path, **fields)
