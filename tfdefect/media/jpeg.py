"""Decoding JPEG strictly, yet with the harmless quirks of some cameras."""

import re

import numpy as np
import simplejpeg

# libjpeg reports this only once every pixel has been decoded without complaint.
_HARMLESS_PADDING = re.compile(r"\b\d extraneous bytes before marker 0xd9")
_SEGMENT = re.compile(rb"[^\xff]{0,16}\xff+([^\x00\xff])(..)", re.DOTALL)  # more stray bytes could be a lost table
_SEQUENTIAL_FRAMES, _SCAN, _END = (b"\xc0", b"\xc1"), b"\xda", b"\xff\xd9"
_WHOLE_SPECTRUM = bytes([0, 63, 0])
_ZEROS_KEPT = 4  # the last block's own data may end in zeros


def decode_jpeg(data: bytes, at_least: int) -> np.ndarray:
    """uint8 [H,W,3] RGB, or a ValueError. OpenCV and Pillow would paint the missing part of a damaged file grey."""
    try:
        return simplejpeg.decode_jpeg(data, min_height=at_least, min_width=at_least)
    except ValueError:
        # Only the first complaint is reported, so overlooking a quirk would hide any damage after it.
        data = _without_quirks(data)
    try:
        return simplejpeg.decode_jpeg(data, min_height=at_least, min_width=at_least)
    except ValueError as error:
        if not _HARMLESS_PADDING.search(str(error)):
            raise
        return simplejpeg.decode_jpeg(data, min_height=at_least, min_width=at_least, strict=False)


def _without_quirks(data: bytes) -> bytes:
    """The file without stray bytes between its header's segments, unused scan parameters, and padding at its end."""
    header, position, sequential = [data[:2]], 2, False
    while segment := _SEGMENT.match(data, position):
        marker, position = segment[1], segment.start(2) + int.from_bytes(segment[2])
        header.append(b"\xff" + data[segment.start(1) : position])
        sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == _SCAN:
            if sequential:
                header[-1] = header[-1][: -len(_WHOLE_SPECTRUM)] + _WHOLE_SPECTRUM
            scans, end, _ = data[position:].partition(_END)
            # Zeros that replaced real data go too, and the decoder then finds the scan too short.
            return b"".join([*header, scans[: len(scans.rstrip(b"\0")) + _ZEROS_KEPT], end])
    return data
