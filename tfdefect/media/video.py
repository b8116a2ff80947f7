"""Reading and writing video through PyAV, which reports FFmpeg's timestamps and errors."""

import logging
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfdefect.errors import PartlyRead, UserError
from tfdefect.limits import MAX_PIXELS
from tfdefect.media.photos import has_contrast

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
)
_LENGTH_TOLERANCE = 0.25  # seconds, beside two frames, by which a muxer's stated duration may be too long
_TRANSPORT_PACKETS = (188, 0), (192, 4), (204, 0)  # bytes, and the offset of the sync byte "G"
_END_BYTES = 512
_UNKNOWN_TICKS = 1 << 30  # what an AVI states that was written to a pipe
_MILLISECOND = Fraction(1, 1000)

_Log = Iterable[tuple[int, str, str]]  # FFmpeg's level, source and text of each message


class Frame(NamedTuple):
    number: int
    seconds: float
    pixels: np.ndarray  # uint8 [H,W,3] RGB, upright


class _Video(NamedTuple):
    container: Any
    streams: list[Any]  # of video, without cover pictures
    stated_seconds: float  # of the longest track; 0 where the file does not say


@dataclass
class _Losses:
    faults: list[str] = field(default_factory=list)
    leading: int = 0  # frames that refer to an earlier part of the recording


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: Path, every: int = 1, start: int = 0) -> Generator[Frame]:
    """The intact frames from `start` whose number is a multiple of `every`.

    Then a UserError if any of the video was lost, or `PartlyRead` if an intact part could not be read.
    """
    losses = _Losses()
    with _open_video(path) as video:
        stream, time, first_time, intact = video.streams[0], 0.0, None, 0
        for number, frame in enumerate(_decode(video, losses)):  # seeking is not exact
            if frame is None:
                continue
            tick = frame.dts if video.container.format.name == "avi" else frame.best_effort_timestamp  # AVI has no pts
            time = time + 1 / (stream.guessed_rate or 25) if tick is None else float(tick * stream.time_base)
            first_time, intact = time if first_time is None else first_time, intact + 1
            if number >= start and number % every == 0:
                yield Frame(number, time - first_time, _upright_pixels(frame, path))
        kind = video.container.format.name
        if (kind in ("mpeg", "mpegts") or (kind.startswith("mov") and not stream.frames)) and _has_partial_packets(
            path
        ):
            losses.faults.append("its first or last packet is incomplete")
    if losses.faults or not intact:
        cause = (losses.faults or ["no frame"])[0]
        raise UserError(f"{path}: cut short or damaged ({cause}); {intact} frames could be read")
    if len(video.streams) > 1:
        raise PartlyRead(
            f"{path}: only the first of its {len(video.streams)} video streams is read; save each as a file"
        )
    if losses.leading:
        raise PartlyRead(
            f"{path}: {losses.leading} frames before its first key frame need the part before; join the two"
        )


def _upright_pixels(frame: Any, path: Path) -> np.ndarray:
    pixels = frame.to_ndarray(format="rgb24")
    if frame.format.name.startswith(("gray14", "gray16")) and not has_contrast(pixels):
        raise UserError(
            f"{path}: its 16-bit values lie in so narrow a band that it would look flat; scale it to 8 bits"
        )
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def _decode(video: _Video, losses: _Losses) -> Iterator[Any]:
    """Each frame, or None for one that depends on damaged data. What was wrong is added to `losses`."""
    import av

    is_damaged = False
    for packet in _demux(video, losses):
        try:
            frames = video.streams[0].cctx.decode(packet)
        except av.FFmpegError as error:
            losses.faults.append(str(error.strerror))
            is_damaged = True
            continue
        for frame in frames:
            if frame.is_corrupt:
                losses.faults.append("a frame is corrupt")
            is_damaged = frame.is_corrupt or (is_damaged and not frame.key_frame)
            yield None if is_damaged else frame


def _demux(video: _Video, losses: _Losses) -> Iterator[Any]:
    """The first stream's packets from its first key frame on, and then None, which drains its decoder."""
    import av

    container, (stream, *_), stated = video
    packets, end, started = container.demux(), 0.0, False
    is_avi = container.format.name == "avi"  # which states the exact length of each track
    while True:
        with av.logging.Capture() as messages:  # demuxers skip damage, and only log it
            try:
                packet = next(packets, None)
            except av.FFmpegError as error:
                packet = None
                losses.faults.append(str(error.strerror))
        losses.faults += _damage(container, messages)
        if packet is None:
            break
        stamp = packet.dts if packet.pts is None or is_avi else packet.pts
        if stamp is not None and (packet.stream is stream or not is_avi):
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream and packet.size:
            if started := started or packet.is_keyframe:
                yield packet
            else:
                losses.leading += not packet.is_discard
    yield None
    interval = 1 / (stream.guessed_rate or 1)
    if end < stated - (interval if is_avi else _LENGTH_TOLERANCE + 2 * interval):
        losses.faults.append(f"it ends early, after {end:.1f} seconds")


def _damage(container: Any, messages: _Log) -> list[str]:
    """The demuxer's errors, and its warnings of lost packets."""
    import av

    return [
        text.strip()
        for level, source, text in messages
        if source == container.format.name and (level <= av.logging.ERROR or "corrupt" in text)
    ]


def _has_partial_packets(path: Path) -> bool:
    """MPEG streams and fragmented MP4s state no length, and FFmpeg skips a partial packet or zeros at their ends."""
    with path.open("rb") as file:
        head, size = file.read(_END_BYTES), file.seek(0, 2)
        file.seek(max(size - _END_BYTES, 0))
        is_cut = any(size % length for length, sync in _TRANSPORT_PACKETS if head[sync::length].startswith(b"GGG"))
        return is_cut or not (any(head) and any(file.read()))


def write_frames(path: Path, frames: Iterable[Frame]) -> None:
    """Write frames as MPEG-4, each at its own time and at the size of the first. A failure raises an OSError."""
    import av

    try:
        with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
            stream, last = container.add_stream("mpeg4", options={"qmax": "4"}), -1
            for _, seconds, pixels in frames:
                if last < 0:
                    (stream.cctx.height, stream.cctx.width), stream.cctx.time_base = pixels.shape[:2], _MILLISECOND
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts = last = max(round(seconds / _MILLISECOND), last + 1)
                frame.time_base = _MILLISECOND
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from error


@contextmanager
def _open_video(path: Path) -> Iterator[_Video]:
    import av  # slow to import

    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)  # else the second file with the same fault would pass
    logging.getLogger("libav").propagate = False  # damage is reported in photos.csv, not over the progress bar
    logging.getLogger("libav").handlers = [logging.NullHandler()]
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            with av.logging.Capture() as messages:
                # Without any protocol, a playlist that is named like a video cannot open other files or addresses.
                container = stack.enter_context(av.open(file, container_options={"protocol_whitelist": "none"}))
            cover = av.stream.Disposition.attached_pic
            streams = [stream for stream in container.streams.video if not stream.disposition & cover]
            if not streams or streams[0].cctx is None:
                raise UserError(f"{path}: holds no video that can be decoded")
            decoder = streams[0].cctx
            decoder.thread_type = "AUTO"
            # H.264's decoder marks what it conceals, and would stop at the missing references of a trimmed clip.
            checks = "crccheck" if decoder.name == "h264" else "crccheck+buffer+explode"
            decoder.options = {"err_detect": checks, "max_pixels": str(MAX_PIXELS)}
            stack.callback(decoder.flush_buffers)  # a thread that still logs while the decoder is freed would deadlock
            yield _Video(container, streams, _stated_seconds(container, streams[0], messages))
    except av.FFmpegError as error:
        raise UserError(f"{path}: not a readable video") from error
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error


def _stated_seconds(container: Any, stream: Any, messages: _Log) -> float:
    """FFmpeg shortens the duration of a cut AVI, drops that of a cut WMV, and guesses one where none is stated."""
    if container.format.name == "avi":
        return float(stream.frames % _UNKNOWN_TICKS * stream.time_base)
    if container.duration and not any("Estimating duration" in text for *_, text in messages):
        return container.duration / 1e6
    return math.inf if container.format.name == "asf" else 0.0
