"""Reading and writing video through PyAV, which reports FFmpeg's timestamps and errors."""

import logging
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfdefect.errors import PartlyRead, UserError
from tfdefect.limits import MAX_PIXELS

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
)
_LENGTH_TOLERANCE = 0.25  # seconds, beside two frames, by which a muxer's stated duration may be too long
_TRANSPORT_PACKET_SIZES = 188, 192, 204
_ZERO_TAIL = 512  # bytes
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


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: Path, every: int = 1, start: int = 0) -> Generator[Frame, None, None]:
    """The intact frames from `start` whose number is a multiple of `every`.

    Then a UserError if any of the video was lost, or `PartlyRead` if the file holds another one.
    """
    faults: list[str] = []
    with _open_video(path) as video:
        container, streams, _ = video
        first_time, intact = None, 0
        for number, frame in enumerate(_decode(video, faults)):  # seeking is not exact
            if frame is None:
                continue
            seconds = frame.time if frame.time is not None else number / (streams[0].guessed_rate or 25)
            first_time, intact = seconds if first_time is None else first_time, intact + 1
            if number >= start and number % every == 0:
                pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield Frame(number, float(seconds - first_time), np.ascontiguousarray(pixels))
        if container.format.name in ("mpeg", "mpegts") and _ends_inside_a_packet(path, container.format.name):
            faults.append("it ends inside a packet")
    if faults or not intact:
        raise UserError(f"{path}: cut short or damaged ({(faults or ['no frame'])[0]}); {intact} frames could be read")
    if len(streams) > 1:
        raise PartlyRead(f"{path}: only the first of its {len(streams)} video streams is read; save each as a file")


def _decode(video: _Video, faults: list[str]) -> Iterator[Any]:
    """Each frame, or None for one that depends on damaged data. What was wrong is added to `faults`."""
    import av

    is_damaged = False
    for packet in _demux(video, faults):
        try:
            frames = video.streams[0].cctx.decode(packet)
        except av.FFmpegError as error:
            faults.append(str(error.strerror))
            is_damaged = True
            continue
        for frame in frames:
            if frame.is_corrupt:
                faults.append("a frame is corrupt")
            is_damaged = frame.is_corrupt or (is_damaged and not frame.key_frame)
            yield None if is_damaged else frame


def _demux(video: _Video, faults: list[str]) -> Iterator[Any]:
    """The first stream's packets from its first key frame on, and then None, which drains its decoder."""
    import av

    container, (stream, *_), stated = video
    packets, end, started = container.demux(), 0.0, False
    while True:
        with av.logging.Capture() as messages:  # demuxers skip damage, and only log it
            try:
                packet = next(packets, None)
            except av.FFmpegError as error:
                packet = None
                faults.append(str(error.strerror))
        faults += _damage(container, messages)
        if packet is None:
            break
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream and packet.size and (started := started or packet.is_keyframe):
            yield packet
    yield None
    if end < stated - _LENGTH_TOLERANCE - 2 / (stream.guessed_rate or 1):
        faults.append(f"it ends early, after {end:.1f} seconds")


def _damage(container: Any, messages: _Log) -> list[str]:
    """The demuxer's errors, and its warnings of lost packets."""
    import av

    return [
        text.strip()
        for level, source, text in messages
        if source == container.format.name and (level <= av.logging.ERROR or "corrupt" in text)
    ]


def _ends_inside_a_packet(path: Path, format: str) -> bool:
    """FFmpeg drops a partial packet, or a tail of zeros, without a word, and MPEG streams state no length."""
    with path.open("rb") as file:
        size = file.seek(0, 2)
        file.seek(max(size - _ZERO_TAIL, 0))
        return not any(file.read()) or (format == "mpegts" and all(size % one for one in _TRANSPORT_PACKET_SIZES))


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
