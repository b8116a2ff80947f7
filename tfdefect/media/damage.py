"""Zeros in place of data, as an interrupted copy leaves them, in the photo formats that have no checksum."""

import io
import zlib
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

_ZERO_RUN = bytes(32)  # a file without one needs no further check
_WEBP_TAIL = 16  # bytes; more than an encoder adds when it flushes
_MIN_FILLED = 0.9  # of a row's pixels, for it to show a picture


def has_lost_data(image: Any, data: bytes, pixels: np.ndarray) -> bool:
    """For a file's `data`, and the Pillow `image` that decoded it to [H,W,3] `pixels` without complaint."""
    if image.format == "PNG" or _ZERO_RUN not in data:
        return False
    if image.format == "WEBP":
        return _webp_has_unused_data(data, pixels)
    if image.format == "BMP":
        return _breaks_off_inside_a_row(pixels[::-1])
    compression, tags = image.info.get("compression", ""), image.tag_v2
    starts = tags.get(Base.StripOffsets) or tags.get(Base.TileOffsets, ())
    lengths = tags.get(Base.StripByteCounts) or tags.get(Base.TileByteCounts, ())
    if sum(lengths) > 2 * len(data):  # strips that share their bytes, as blank tiles may
        return False
    strips = (data[start : start + length] for start, length in zip(starts, lengths, strict=False))
    if compression == "raw":
        samples = tags.get(Base.SamplesPerPixel, 1) if tags.get(Base.PlanarConfiguration, 1) == 1 else 1
        depth = samples * tags.get(Base.BitsPerSample, (1,))[0] // 8  # bytes a pixel; 0 for line art
        stored = np.frombuffer(b"".join(strips), np.uint8)
        row = depth * (tags.get(Base.TileWidth) or tags[Base.ImageWidth])
        return depth > 0 and _breaks_off_inside_a_row(
            stored[: len(stored) // row * row].reshape(-1, row // depth, depth)
        )
    suspects = (strip for strip in strips if _ZERO_RUN in strip)
    if "deflate" in compression:
        return not all(_inflates(strip, 8 * pixels.size + (1 << 24)) for strip in suspects)
    return compression == "packbits" and any(_ZERO_RUN * 8 in strip for strip in suspects)  # it would have packed them


def _inflates(strip: bytes, limit: int) -> bool:
    """libtiff stops before a strip's checksum."""
    stream = zlib.decompressobj()
    try:
        stream.decompress(strip, limit)
    except zlib.error:
        return False
    return stream.eof


def _webp_has_unused_data(data: bytes, pixels: np.ndarray) -> bool:
    """Whether a still WebP gives the same [H,W,3] `pixels` without the end of its data.

    Zeros are the cheapest symbols, so the decoder finishes early on them. An encoder writes no byte that is not needed.
    """
    start = 12
    while start < len(data):
        end = start + 8 + int.from_bytes(data[start + 4 : start + 8], "little")
        if data[start : start + 3] == b"VP8" and data[start + 3 : start + 4] != b"X":
            inverted = bytes(255 - value for value in data[end - _WEBP_TAIL : end])
            try:
                with Image.open(io.BytesIO(data[: end - _WEBP_TAIL] + inverted + data[end:])) as image:
                    return np.array_equal(np.asarray(image.convert("RGB")), pixels)
            except OSError, ValueError:
                return False
        start = end + end % 2
    return False


def _breaks_off_inside_a_row(pixels: np.ndarray) -> bool:
    """Whether uncompressed [H,W,C] bytes, in the file's order, turn to rows of zeros in mid-row. A border does not."""
    is_filled = pixels.max(axis=(1, 2)) > 0
    for row in np.flatnonzero(is_filled[1:-1] & ~is_filled[2:]) + 1:
        before, last = pixels[row - 1 : row + 1].max(axis=2) > 0
        end = np.flatnonzero(last)[-1] + 1
        if end < len(last) and min(before[end:].mean(), last[:end].mean()) > _MIN_FILLED:
            return True
    return False
