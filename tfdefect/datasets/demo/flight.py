"""A simulated flight along the demo's towers: several photos of each, and a video of the first, all with GPS."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from tfdefect.datasets.demo.scene import CLASS_NAMES, draw_scene
from tfdefect.media.video import Frame, write_frames
from tfdefect.ops.arrays import pairwise_iou
from tfdefect.urls import local_path

_START, _TAKE_OFF = (47.0, 8.0), datetime(2027, 1, 4, 10)  # degrees north and east
_SPAN, _ORBIT, _METRES_A_DEGREE = 250, 12, 111_195
_FRAME_RATE, _OVERSAMPLING = 10, 2


@dataclass(frozen=True)
class DemoFlight(os.PathLike[str]):
    """The folder of a simulated flight, and the truth about it."""

    path: Path
    # By file name and frame: the tower's number, and the boxes [N,4] and class names [N] of its objects.
    objects: dict[tuple[str, int | None], tuple[int, np.ndarray, list[str]]] = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def identify(self, photo: str, frame: int | None, name: str, box: Sequence[float]) -> str | None:
        """Which object of class `name` an xyxy box shows, such as `tower 2, nest 7`; None for a false alarm."""
        tower, boxes, names = self.objects[photo, frame]
        ious = pairwise_iou(np, np.array([box]), boxes)[0] * np.equal(names, name)
        return f"tower {tower}, {name} {ious.argmax()}" if ious.max() >= 0.3 else None


def write_demo_flight(
    folder: str | Path,
    *,
    towers: int = 4,
    photos: int = 4,
    frames: int = 40,
    size: tuple[int, int] = (256, 192),
    seed: int = 0,
) -> DemoFlight:
    """Write a simulated flight that sees each defect several times, as a DJI drone would save it.

    Args:
        folder: Where to write.
        towers, photos: The number of towers, and of photos of each.
        frames: The length of the video of the first tower; 0 omits it.
        size: Each picture's (width, height) in pixels.
        seed: Of the scenes, none of which `write_demo_scenes` draws.

    Returns:
        The `DemoFlight`, which stands for its folder.

    Example:
        >>> inspection = tfdefect.load("runs/demo").predict(tfdefect.write_demo_flight("flight"), "inspection")
    """
    flight, rng = DemoFlight(local_path(folder), {}), np.random.default_rng([seed, 99])
    flight.path.mkdir(parents=True, exist_ok=True)
    for tower in range(1, towers + 1):
        scene, labels = draw_scene(rng, (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING))
        names, arrival = [CLASS_NAMES[label] for label in labels.labels], 180 * (tower - 1)
        for number in range(photos):
            name, seconds = f"DJI_{(tower - 1) * photos + number + 1:04}.JPG", arrival + 8 * number
            pixels, boxes = _view(scene, labels.boxes, size, rng.uniform(-1, 1, 4))
            Image.fromarray(pixels).save(flight.path / name, quality=92, exif=_exif(*_place(tower, seconds)))
            flight.objects[name, None] = tower, boxes, names
        if tower == 1 and frames:
            name, video, cues = f"DJI_{towers * photos + 1:04}.MP4", [], []
            for number, move in enumerate(np.linspace([-1, -1, -1, 0.5], [1, 1, 1, -0.5], frames)):
                pixels, boxes = _view(scene, labels.boxes, size, move)
                video.append(Frame(number, number / _FRAME_RATE, pixels))
                cues.append(_cue(number, *_place(tower, 8 * photos + number / _FRAME_RATE)))
                flight.objects[name, number] = tower, boxes, names
            write_frames(flight.path / name, video)
            (flight.path / name).with_suffix(".SRT").write_text("".join(cues), encoding="utf-8")
    return flight


def _view(
    scene: np.ndarray, boxes: np.ndarray, size: tuple[int, int], move: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels and boxes after a `move` [4] of the camera, from -1 to 1: roll, zoom, right and down."""
    extent = np.array(scene.shape[1::-1])
    matrix = cv2.getRotationMatrix2D(extent / 2, 3 * move[0], 1.1 + 0.04 * move[1])
    matrix[:, 2] += 0.025 * extent * move[2:]
    pixels = cv2.warpAffine(scene, matrix, extent, borderMode=cv2.BORDER_REPLICATE)
    corners = (boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] @ matrix[:, :2].T + matrix[:, 2]) / _OVERSAMPLING
    moved = np.hstack([corners.min(axis=1), corners.max(axis=1)]).clip(0, size * 2)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), moved


def _place(tower: int, seconds: float) -> tuple[float, float, datetime]:
    """The latitude, longitude and time of a drone that circles a tower."""
    north = 0.4 * _SPAN * np.sin(0.7 * tower) + _ORBIT * np.sin(seconds / 8)
    east = (_SPAN * tower + _ORBIT * np.cos(seconds / 8)) / np.cos(np.radians(_START[0]))
    return _START[0] + north / _METRES_A_DEGREE, _START[1] + east / _METRES_A_DEGREE, _TAKE_OFF + timedelta(0, seconds)


def _exif(latitude: float, longitude: float, time: datetime) -> Image.Exif:
    exif = Image.Exif()
    north, east = ((int(angle), int(angle * 60 % 60), round(angle * 3600 % 60, 4)) for angle in (latitude, longitude))
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "N",
        GPS.GPSLatitude: north,
        GPS.GPSLongitudeRef: "E",
        GPS.GPSLongitude: east,
    }
    exif[IFD.Exif] = {Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
    return exif


def _cue(number: int, latitude: float, longitude: float, time: datetime) -> str:
    start, end = (f"{datetime.min + timedelta(0, at / _FRAME_RATE):%H:%M:%S,%f}"[:-3] for at in (number, number + 1))
    return (
        f"{number + 1}\n{start} --> {end}\n{time:%Y-%m-%d %H:%M:%S}\n"
        f"[latitude: {latitude:.6f}] [longitude: {longitude:.6f}] [rel_alt: 30.000 abs_alt: 480.000]\n\n"
    )
