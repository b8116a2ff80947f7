"""The largest input that is read. Anything larger is refused before it is loaded."""

from pathlib import Path

from tfdefect.errors import UserError

MAX_PIXELS = 200_000_000
MAX_PHOTO_BYTES = 1 << 30
MAX_LABEL_BYTES = 1 << 30
MAX_YAML_BYTES = 1 << 20
MAX_DOWNLOAD_BYTES = 2 << 30
MAX_PAGES = 1000  # of a file that are counted
# The 8-bit levels that a 16-bit photo must span, without this share of its values at either end.
MIN_GREY_LEVELS, MIN_COLOUR_LEVELS, OUTLIER_PERCENT = 64, 16, 1
PRE_NMS_TOP_K = 3000  # best (anchor, class) pairs of an image that go into NMS


def check_size(name: str | Path, size: int, limit: int) -> None:
    """Refuse `size` bytes if they are more than `limit`."""
    if size > limit:
        raise UserError(f"{name}: {size >> 20:,} MiB is above the limit of {limit >> 20:,} MiB")


def read_bytes(path: Path, limit: int = MAX_LABEL_BYTES) -> bytes:
    """The content of a file of at most `limit` bytes."""
    try:
        check_size(path, path.stat().st_size, limit)
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
