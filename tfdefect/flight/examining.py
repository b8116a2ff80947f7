"""The stream from files to results. Whatever goes in comes out, in order, as a result that says what happened to it."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from tfdefect.errors import UserError
from tfdefect.flight.inputs import UNREAD_SUFFIXES, Source, is_dangling, printable
from tfdefect.flight.results import Found, Job, PhotoResult, Status
from tfdefect.inference.nms import cutoff_of
from tfdefect.inference.tiling import Tiler, Tiles
from tfdefect.media.photos import read_photo
from tfdefect.media.position import Position, read_position
from tfdefect.media.video import is_video, read_frames, states_length
from tfdefect.records import Detections
from tfdefect.threads import parallel_map, prefetch

Detect = Callable[[Iterable[np.ndarray], Tiles], Iterator[Detections]]


@dataclass(frozen=True, eq=False)
class Shot:
    """A photo or a video frame."""

    source: Source
    pixels: np.ndarray | None = None
    problem: str = ""  # why there are no pixels
    caveat: str = ""  # for the note of a shot that has pixels
    frame: int | None = None
    seconds: float | None = None
    position: Position = field(default_factory=Position)
    last: bool = True  # of its file


def examine(
    detect: Detect, job: Job, sources: Iterable[tuple[Source, int]]
) -> Generator[tuple[Shot, PhotoResult], None, None]:
    """Look at each source, a video from the frame number beside it."""
    tiler = Tiler.for_model(job.model, job.tiles)
    waiting: deque[Shot] = deque()

    def readable(shots: Iterable[Shot]) -> Iterator[np.ndarray]:
        for shot in shots:
            waiting.append(shot)
            if shot.pixels is not None:
                yield shot.pixels

    def unreadable() -> Iterator[tuple[Shot, PhotoResult]]:
        while waiting and waiting[0].pixels is None:
            shot = waiting.popleft()
            yield shot, _result(shot, status=Status.UNREADABLE, note=shot.problem)

    undecoded = (shot for source, start in sources for shot in _shots(source, job.every, start))
    with closing(prefetch(parallel_map(_decoded, undecoded))) as shots:
        for detections in detect(readable(shots), job.tiles):
            yield from unreadable()
            shot = waiting.popleft()
            yield shot, _judged(shot, detections, job, tiler)
        yield from unreadable()


def _shots(source: Source, every: int, start: int) -> Iterator[Shot]:
    """Frames come with their pixels, as a video decodes in order; photos get theirs in parallel, in `_decoded`."""
    path = source.path
    if path is None:
        yield Shot(source, np.asarray(source.content))
    elif path.exists() and not path.is_file():  # reading a pipe would never end
        yield Shot(source, problem="a folder that cannot be listed" if path.is_dir() else "not a regular file")
    elif is_dangling(path):
        yield Shot(source, problem="a link to a file or folder that is not there")
    elif path.suffix.lower() in UNREAD_SUFFIXES:  # some would decode, but only to their preview
        yield Shot(source, problem=f"{path.suffix.lower()} files are not read; convert it to JPEG, TIFF or MP4")
    elif not is_video(path):
        yield Shot(source)
    else:
        held: list[Shot] = []  # until it is known whether another follows
        try:
            for frame in read_frames(path, every, start):
                yield from held
                held = [Shot(source, frame.pixels, frame=frame.number, seconds=round(frame.seconds, 3), last=False)]
        except UserError as error:
            held.append(Shot(source, problem=_cause(error, source)))
        if held:
            caveat = "" if states_length(path) else "this format states no length, so the video may be incomplete"
            yield from (*held[:-1], replace(held[-1], last=True, caveat=caveat))


def _decoded(shot: Shot) -> Shot:
    path = shot.source.path
    if path is None or shot.pixels is not None or shot.problem:
        return shot
    shot = replace(shot, position=read_position(path))  # also of a damaged photo: it says where to fly again
    try:
        return replace(shot, pixels=read_photo(path))
    except UserError as error:
        return replace(shot, problem=_cause(error, shot.source))


def _cause(error: UserError, source: Source) -> str:
    return printable(str(error).removeprefix(f"{source.path}: "))


def _judged(shot: Shot, detections: Detections, job: Job, tiler: Tiler) -> PhotoResult:
    assert shot.pixels is not None
    model, (height, width) = job.model, shot.pixels.shape[:2]
    is_defect = np.isin(model.classes, model.defect_classes or model.classes)
    thresholds = np.array(job.thresholds)
    kept = detections[detections.scores >= thresholds[detections.labels]]
    boxes = np.clip(kept.boxes.astype(float), 0, [width, height] * 2).round(2).tolist()
    found = [
        Found(label=label, name=model.classes[label], defect=bool(is_defect[label]), score=round(score, 5), box=box)
        for label, score, box in zip(kept.labels.tolist(), kept.scores.tolist(), boxes, strict=True)
    ]
    status, note = Status.FINDINGS if is_defect[kept.labels].any() else Status.NO_FINDINGS, ""
    if cutoff_of(detections) >= thresholds[is_defect].min():
        note = f"the limit of {model.max_detections} detections, or that on candidates, may have crowded out defects"
        status = Status.NOT_EXAMINED if status is Status.NO_FINDINGS else status
    note = "; ".join(filter(None, (note, shot.caveat)))
    tiles = len(tiler.windows(height, width)) - 1
    return _result(shot, status=status, note=note, width=width, height=height, tiles=tiles, detections=found)


def _result(shot: Shot, **outcome: object) -> PhotoResult:
    place = {"photo": shot.source.name, "path": shot.source.shown_path, "frame": shot.frame, "seconds": shot.seconds}
    return PhotoResult.model_validate({**place, "position": shot.position, **outcome})
