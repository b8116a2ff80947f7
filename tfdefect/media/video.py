"""Reading and writing video through OpenCV."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tfdefect.errors import UserError

_WITH_FRAME_COUNT = frozenset({".mp4", ".m4v", ".mov", ".avi"})  # most other containers store only a duration
_WITHOUT_LENGTH = frozenset({".mts", ".m2ts", ".ts", ".mpg", ".mpeg"})  # these store neither
VIDEO_SUFFIXES = _WITH_FRAME_COUNT | _WITHOUT_LENGTH | {".mkv", ".webm", ".wmv"}
_PACKET_LAYOUTS = ((188, 0), (192, 4), (204, 0))  # MPEG transport streams: (bytes, offset of the sync byte)

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # damage is reported in photos.csv, not over the progress bar


class Frame(NamedTuple):
    number: int
    seconds: float
    pixels: np.ndarray  # uint8 [H,W,3] RGB, upright


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def stores_length(path: Path) -> bool:
    return path.suffix.lower() not in _WITHOUT_LENGTH


def read_frames(path: Path, every: int = 1, start: int = 0) -> Iterator[Frame]:
    """The frames from `start` whose number is a multiple of `every`; then a UserError if the video ended early."""
    with _open_video(path) as video:
        expected = round(video.get(cv2.CAP_PROP_FRAME_COUNT))
        tolerance = 0 if path.suffix.lower() in _WITH_FRAME_COUNT else video.get(cv2.CAP_PROP_FPS) / 4
        for number in count():  # seeking is not exact, so skipped frames are decoded too
            decoded = video.grab()
            if decoded and number >= start and number % every == 0:
                decoded, pixels = video.retrieve()
                if decoded:
                    seconds = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                    yield Frame(number, seconds, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
            if not decoded:
                break
    if number == 0 or number < expected - tolerance:
        raise UserError(f"{path}: cut short or damaged: only {number} of its {max(expected, 0)} frames could be read")
    if not stores_length(path) and _ends_inside_packet(path):
        raise UserError(f"{path}: cut short: it ends inside a packet, after {number} frames")


def _ends_inside_packet(path: Path) -> bool:
    with path.open("rb") as file:
        start, size = file.read(1024), file.seek(0, os.SEEK_END)
    return any(size % length for length, sync in _PACKET_LAYOUTS if start[sync::length].startswith(b"\x47" * 4))


def frame_rate(path: Path) -> float:
    with _open_video(path) as video:
        return float(video.get(cv2.CAP_PROP_FPS))


def write_frames(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """Write uint8 [H,W,3] RGB frames of one size as MPEG-4, at `fps` frames per second."""
    writer = None
    try:
        for pixels in frames:
            writer = writer or cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, pixels.shape[1::-1])
            if not writer.isOpened():
                raise OSError("the MPEG-4 encoder did not start")
            writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    finally:
        if writer:
            writer.release()


@contextmanager
def _open_video(path: Path) -> Iterator[cv2.VideoCapture]:
    try:
        file = path.open("rb")  # OpenCV cannot open every name that the file system allows
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    with file:
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # its warning blames the backend
        video = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])
        cv2.utils.logging.setLogLevel(level)
        try:
            if not video.isOpened():
                raise UserError(f"{path}: not a readable video")
            yield video
        finally:
            video.release()
