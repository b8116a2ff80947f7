"""The camera's position and time: of a photo, from EXIF and DJI's XMP; of a video, from DJI's subtitles."""

import logging
import math
import re
from bisect import bisect_right
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from pydantic import BaseModel

from tfdefect.errors import UserError
from tfdefect.parsing import read_text

log = logging.getLogger(__name__)

SUBTITLE_SUFFIXES = ".SRT", ".srt"
MAX_SUBTITLE_BYTES = 256 << 20
MAX_FIX_AGE = 2.0  # seconds after a subtitle's start for which its position holds

# DJI writes its numbers as attributes; editors that rewrite the packet turn them into elements.
_DJI_NUMBER = re.compile(rb"""drone-dji:(\w{1,40})(?:=["']|>)([-+0-9.]{1,40})["'<]""")
_CUE_START = re.compile(r"(\d{1,3}):(\d\d):(\d\d)[,.](\d{3}) ?-->")
_CUE_FIELD = re.compile(r"(\b[A-Za-z_]{1,20}) ?: ?([-+]?\d[\d.]{0,30})")
_CUE_GPS = re.compile(r"(?:GPS|RTK) ?\(([-+\d.]{1,30}), ?([-+\d.]{1,30})(, ?[-+\d.]{1,30}M)?")
_CUE_HEIGHT = re.compile(r"(?:\bH |BAROMETER: ?)([-+\d.]{1,30})")
_CUE_TIME = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)")


class Position(BaseModel, frozen=True):
    """Where and when the camera was. What the photo does not state is None."""

    latitude: float | None = None  # degrees north
    longitude: float | None = None  # degrees east
    altitude: float | None = None  # metres, as the camera states it
    height_above_takeoff: float | None = None  # metres
    camera_yaw: float | None = None  # degrees clockwise from north
    camera_pitch: float | None = None  # degrees; -90 looks straight down
    time: str | None = None  # ISO 8601, on the camera's clock


def read_position(path: Path) -> Position:
    """Missing or damaged tags give None, never an error: the pixels may still be intact."""
    try:
        with Image.open(path, formats=("JPEG", "PNG", "TIFF", "WEBP")) as image:
            # Pillow would decode a whole PNG in search of EXIF.
            exif = Image.Exif() if image.format == "PNG" and "exif" not in image.info else image.getexif()
            gps, capture = exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif)
            dji = {name.decode(): _number(value) for name, value in _DJI_NUMBER.findall(image.info.get("xmp", b""))}
    except Exception:  # what Pillow raises for a damaged tag differs by tag and by version
        return Position()
    from_exif = (
        _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef), "N", "S"),
        _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef), "E", "W"),
    )
    from_xmp = dji.get("GpsLatitude"), dji.get("GpsLongitude", dji.get("GpsLongtitude"))  # some models misspell it
    latitude, longitude = next((fix for fix in (from_exif, from_xmp) if _is_gps_fix(*fix)), (None, None))
    altitude = _number(gps.get(GPS.GPSAltitude))
    if altitude is None:
        altitude = dji.get("AbsoluteAltitude")
    elif altitude and gps.get(GPS.GPSAltitudeRef) in (1, b"\x01"):  # below sea level
        altitude = -altitude
    return Position(
        latitude=latitude,
        longitude=longitude,
        altitude=None if latitude is None else altitude,
        height_above_takeoff=dji.get("RelativeAltitude"),
        camera_yaw=dji.get("GimbalYawDegree"),
        camera_pitch=dji.get("GimbalPitchDegree"),
        time=_iso_time(capture.get(Base.DateTimeOriginal), capture.get(Base.OffsetTimeOriginal)),
    )


def read_video_positions(video: Path) -> Callable[[float], Position]:
    """The position at each second of a video, from the `.SRT` file of the same name. Without one, it is empty."""
    file = next((path for suffix in SUBTITLE_SUFFIXES if (path := video.with_suffix(suffix)).is_file()), None)
    if file is None:
        return lambda seconds: Position()
    try:
        fields = _CUE_START.split(read_text(file, MAX_SUBTITLE_BYTES))[1:]
    except UserError as error:
        log.warning("%s. The video's frames get no position.", error)
        return lambda seconds: Position()
    cues = sorted(
        (int(hours) * 3600 + int(minutes) * 60 + int(seconds) + int(thousandths) / 1000, text)
        for hours, minutes, seconds, thousandths, text in zip(*[iter(fields)] * 5, strict=True)
    )
    if not any(_cue_position(text).latitude is not None for _, text in cues):
        log.warning("%s holds no GPS fix, so the video's frames get no position.", file)

    def position_at(seconds: float) -> Position:
        index = bisect_right(cues, seconds + 0.002, key=lambda cue: cue[0]) - 1  # both are rounded to milliseconds
        return _cue_position(cues[index][1]) if index >= 0 and seconds - cues[index][0] <= MAX_FIX_AGE else Position()

    return position_at


def _cue_position(text: str) -> Position:
    fields = {name: _number(value) for name, value in _CUE_FIELD.findall(text)}
    latitude, longitude = fields.get("latitude"), fields.get("longitude", fields.get("longtitude"))
    if gps := _CUE_GPS.search(text):  # longitude comes first, but for the Matrice, which ends the altitude with "M"
        latitude, longitude = map(_number, gps.group(1, 2) if gps[3] else gps.group(2, 1))
    if not _is_gps_fix(latitude, longitude):
        latitude = longitude = None
    height, time = _CUE_HEIGHT.search(text), _CUE_TIME.search(text)
    return Position(
        latitude=latitude,
        longitude=longitude,
        altitude=None if latitude is None else fields.get("abs_alt", fields.get("altitude")),
        height_above_takeoff=_number(height[1]) if height else fields.get("rel_alt"),
        camera_yaw=fields.get("gb_yaw"),
        camera_pitch=fields.get("gb_pitch"),
        time=_iso_time("{}:{}:{} {}:{}:{}".format(*time.groups()), None) if time else None,
    )


def _is_gps_fix(latitude: float | None, longitude: float | None) -> bool:
    """Cameras without a fix write zeros."""
    if latitude is None or longitude is None:
        return False
    return abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude, longitude) != (0, 0)


def _degrees(parts: Any, hemisphere: Any, positive: str, negative: str) -> float | None:
    sign = {positive: 1, negative: -1}.get(str(hemisphere).strip("\0 ").upper())
    values = [value for part in parts if (value := _number(part)) is not None] if isinstance(parts, tuple) else []
    return round(sign * (values[0] + values[1] / 60 + values[2] / 3600), 8) if sign and len(values) == 3 else None


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except TypeError, ValueError, ZeroDivisionError:
        return None
    return number if math.isfinite(number) else None


def _iso_time(timestamp: Any, offset: Any) -> str | None:
    zone = offset if re.fullmatch(r"[-+]\d\d:\d\d", str(offset)) else ""
    pattern = "%Y:%m:%d %H:%M:%S%z" if zone else "%Y:%m:%d %H:%M:%S"
    try:
        return datetime.strptime(str(timestamp).strip("\0 ") + zone, pattern).isoformat()
    except ValueError:
        return None
