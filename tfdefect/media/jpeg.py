"""Strict JPEG decoding that tolerates the harmless quirks of some cameras."""

import re

import numpy as np
import simplejpeg

# libjpeg reports this only after every pixel has been decoded without error.
_HARMLESS_PADDING = re.compile(r"\b\d extraneous bytes before marker 0xd9")
_SEGMENT = re.compile(rb"[^\xff]{0,16}\xff+([^\x00\xff])(..)", re.DOTALL)  # more stray bytes could be a lost table
_SEQUENTIAL_FRAMES, _START_OF_SCAN, _END_OF_IMAGE = (b"\xc0", b"\xc1"), b"\xda", b"\xff\xd9"
_FULL_SPECTRUM = bytes([0, 63, 0])
_ZEROS_KEPT = 4  # the last block's own data may end in zeros


def decode_jpeg(data: bytes, min_size: int) -> np.ndarray:
    """uint8 [H,W,3] RGB, or a ValueError. OpenCV and Pillow would paint the missing part of a damaged file grey."""
    try:
        return simplejpeg.decode_jpeg(data, min_height=min_size, min_width=min_size)
    except ValueError:
        # libjpeg reports only its first error, so ignoring a quirk would hide any damage after it.
        data = _normalize_jpeg(data)
    try:
        return simplejpeg.decode_jpeg(data, min_height=min_size, min_width=min_size)
    except ValueError as error:
        if not _HARMLESS_PADDING.search(str(error)):
            raise
        return simplejpeg.decode_jpeg(data, min_height=min_size, min_width=min_size, strict=False)


def _normalize_jpeg(data: bytes) -> bytes:
    """The file without stray bytes between its header's segments, unused scan parameters, and padding at its end."""
    header, position, sequential = [data[:2]], 2, False
    while segment := _SEGMENT.match(data, position):
        marker, position = segment[1], segment.start(2) + int.from_bytes(segment[2])
        header.append(b"\xff" + data[segment.start(1) : position])
        sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == _START_OF_SCAN:
            if sequential:
                header[-1] = header[-1][: -len(_FULL_SPECTRUM)] + _FULL_SPECTRUM
            scans, end, _ = data[position:].partition(_END_OF_IMAGE)
            # Zeros that replaced real data go too, and the decoder then finds the scan too short.
            return b"".join([*header, scans[: len(scans.rstrip(b"\0")) + _ZEROS_KEPT], end])
    return data
