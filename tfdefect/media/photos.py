"""Photos as upright 8-bit RGB pixels. Every function here is thread-safe, and decoding releases the GIL."""

import io
import re
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from tfdefect.errors import UserError
from tfdefect.limits import (
    MAX_PAGES,
    MAX_PHOTO_BYTES,
    MAX_PIXELS,
    MIN_COLOUR_LEVELS,
    MIN_GREY_LEVELS,
    OUTLIER_PERCENT,
    check_size,
    read_bytes,
)
from tfdefect.media.damage import has_lost_data
from tfdefect.media.jpeg import decode_jpeg

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp"})
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")

# EXIF orientation -> the steps from stored to upright pixels: (transpose, then mirror x, then mirror y).
ORIENTATION_STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}

_16_BIT_MODES = re.compile(r"I;16|;16[BLN]")  # Pillow's names for 16 bits per sample
_SCALE_ADVICE = "scale the range that matters to 8 bits, the same way for all photos"
_PREVIEW_OR_MASK = 0b101  # bits of a TIFF page's NewSubfileType
_MPO_ENTRIES = 0xB002

# Pillow's own guard starts at 89 megapixels, below today's survey cameras.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


class Header(NamedTuple):
    """A photo's upright size in pixels, and the EXIF orientation (1 to 8) of its stored pixels."""

    width: int
    height: int
    orientation: int


def read_photo(path: str | Path, *, min_size: int = 0) -> np.ndarray:
    """Read a JPEG, PNG, BMP, TIFF or WebP file, and apply its EXIF orientation.

    Args:
        path: The file. A damaged or oversized one raises a `UserError`.
        min_size: If set, a JPEG may be decoded up to 8 times smaller, which is faster, with no side below this many px.

    Returns:
        uint8 [H,W,3] RGB pixels.

    Example:
        >>> pixels = tfdefect.read_photo("flight/DJI_0001.JPG")
    """
    return decode_photo(read_bytes(Path(path), MAX_PHOTO_BYTES), str(path), min_size=min_size)


def decode_photo(data: bytes, name: str, *, min_size: int = 0) -> np.ndarray:
    """`read_photo` for a file's content. `name` identifies it in error messages."""
    with _open_image(io.BytesIO(data), len(data), name) as image:
        orientation = _orientation(image)
        is_jpeg = image.format in ("JPEG", "MPO")
        pixels = decode_jpeg(data, min_size) if is_jpeg else _decode_with_pillow(image, data, name)
    return apply_orientation(pixels, orientation)


def copy_upright(source: Path, target: Path) -> None:
    """Copy a photo. One with an EXIF rotation, which many trainers ignore, is saved again with its pixels turned."""
    if read_header(source).orientation == 1:
        shutil.copyfile(source, target)
    else:
        kind = "JPEG" if target.suffix.lower() in (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo") else None
        Image.fromarray(read_photo(source)).save(target, kind, quality=97, subsampling=0)


def count_pages(path: Path) -> int:
    """The pictures in a TIFF, an MPO or an animation, without previews and masks. `read_photo` gives the first."""
    with _open_image(path, path.stat().st_size, str(path)) as image:
        if image.format == "TIFF":
            return _count_tiff_pages(image)
        size, count = image.size, min(getattr(image, "n_frames", 1), MAX_PAGES)
        return 1 + sum(_is_page(image, index, size) for index in range(1, count))


def _count_tiff_pages(image: Any) -> int:
    """From the tags alone, as Pillow cannot open every kind of page. One whose tags are lost counts."""
    tags, count = image.tag_v2, 1
    stack = re.search(r"(?s)^ImageJ.*\bimages=(\d+)", str(tags.get(ExifTags.Base.ImageDescription)))
    while (offset := tags.next) and count < MAX_PAGES:
        image.fp.seek(offset)
        tags.next = 0
        tags.load(image.fp)
        count += not tags.get(ExifTags.Base.NewSubfileType, 0) & _PREVIEW_OR_MASK
        if tags.next <= offset:  # pages follow each other, but for an edited or a looping file
            count += bool(tags.next)
            break
    return max(count, int(stack[1]) if stack else 0)


def _is_page(image: Any, index: int, size: tuple[int, int]) -> bool:
    if image.format != "MPO":
        return True
    if "Thumbnail" in image.mpinfo[_MPO_ENTRIES][index]["Attribute"]["MPType"]:
        return False
    try:
        image.seek(index)
    except ValueError, SyntaxError:  # editors drop the further pictures, and keep their index
        return False
    return bool(image.size == size and image.mode == "RGB")  # the others are previews, depth maps and gain maps


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Pixels [H,W,3] flipped and rotated according to an EXIF orientation, 1 to 8."""
    transpose, mirror_x, mirror_y = ORIENTATION_STEPS[orientation]
    if transpose:
        pixels = cv2.transpose(pixels)
    if mirror_x or mirror_y:
        pixels = cv2.flip(pixels, -1 if mirror_x and mirror_y else int(mirror_x))
    return pixels


def read_header(path: Path) -> Header:
    """Size and orientation, without decoding any pixels."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    with _open_image(path, size, str(path)) as image:
        orientation = _orientation(image)
        transposed = ORIENTATION_STEPS[orientation][0]
        width, height = image.size[::-1] if transposed else image.size
    return Header(width, height, orientation)


@contextmanager
def _open_image(file: Path | io.BytesIO, size: int, name: str) -> Iterator[Image.Image]:
    """Open a photo that is within the limits. Decoders' failures inside the block become a UserError."""
    check_size(name, size, MAX_PHOTO_BYTES)
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if not (raw := _is_raw(image)):
                yield image
    except Image.DecompressionBombError as error:
        raise UserError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise UserError(f"{name}: not a readable JPEG, PNG, BMP, TIFF or WebP photo") from error
    except UserError, MemoryError:
        raise
    except Exception as error:  # what Pillow raises for a damaged file differs by format and by version
        raise UserError(f"{name}: cut short or damaged ({error})") from error
    if raw:
        raise UserError(f"{name}: a raw file, of which only the preview could be read; develop it to JPEG or TIFF")


def _orientation(image: Image.Image) -> int:
    # Not `getexif()`: it decodes a whole PNG, and obeys XMP, which viewers ignore. Pillow rotates TIFFs itself.
    if not (block := image.info.get("exif")):
        return 1
    exif = Image.Exif()
    try:
        exif.load(block)
    except SyntaxError, struct.error:
        return 1  # viewers, and so labelling tools, show such a photo as it is stored
    orientation = exif.get(ExifTags.Base.Orientation)
    return orientation if orientation in ORIENTATION_STEPS else 1


def _is_raw(image: Image.Image) -> bool:
    """A camera's raw file is a TIFF whose first image is a small preview."""
    tags = getattr(image, "tag_v2", {})
    return ExifTags.Base.DNGVersion in tags or tags.get(ExifTags.Base.NewSubfileType) == 1


def _decode_with_pillow(image: Image.Image, data: bytes, name: str) -> np.ndarray:
    if image.mode in ("I", "F"):
        raise UserError(f"{name}: its signed or 32-bit samples have no white level; {_SCALE_ADVICE}")
    if image.format == "PNG":
        Image.open(io.BytesIO(data)).verify()  # decoding skips the checksums
    # For colour, Pillow shows the bit depth only in the tile descriptor, which decoding clears.
    is_16_bit = _16_BIT_MODES.search(str([image.mode, *getattr(image, "tile", ())[:1]]))
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip these to white
        pixels = cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    else:
        pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    if has_lost_data(image, data, pixels):
        raise ValueError("zeros stand in place of part of it")
    if is_16_bit and _loses_contrast(data, pixels):
        raise UserError(f"{name}: its 16-bit values lie in so narrow a band that it would look flat; {_SCALE_ADVICE}")
    return pixels


def has_contrast(pixels: np.ndarray) -> bool:
    """Whether [H,W,3] pixels span enough levels. Black and white do not count, as they often stand for no data."""
    sample = pixels[::2, ::2]
    if not (inner := sample[(sample > 0) & (sample < 255)]).size:
        return False
    low, high = np.percentile(inner, [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT])
    return bool(high - low >= (MIN_GREY_LEVELS if (sample[..., :1] == sample).all() else MIN_COLOUR_LEVELS))


def _loses_contrast(data: bytes, pixels: np.ndarray) -> bool:
    """Whether a 16-bit file's top 8 bits, [H,W,3] `pixels`, show little of it, as with radiometric or 12-bit data."""
    if has_contrast(pixels):
        return False
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if samples is None or 0 < samples.max() < MIN_COLOUR_LEVELS << 8:
        return True
    values = np.unique(samples)
    return len(values) > len(np.unique(values >> 8))  # else it is an 8-bit photo, saved with 16
