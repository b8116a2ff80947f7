"""Where in the cache a URL's local copy is. The path spells out the URL, so that messages can name that instead."""

import hashlib
import re
from pathlib import Path

from tfdefect.cache import cache_folder
from tfdefect.errors import UserError

_ENTRY = r"[/\\][0-9a-f]{16}[/\\](s3|gs)[/\\]"


def cache_entry(url: str, purpose: str) -> tuple[Path, Path]:
    """A folder for `url` alone, and the path of its copy in there."""
    entry = cache_folder() / "buckets" / hashlib.sha256(ascii((purpose, url)).encode()).hexdigest()[:16]
    return entry, inside(entry, url.replace("://", "/", 1))


def with_urls(text: str) -> str:
    """A message, with the paths of local copies put back to their URLs."""
    return re.sub(re.escape(str(cache_folder() / "buckets")) + _ENTRY, r"\1://", text)


def inside(folder: Path, name: str) -> Path:
    """Where the file `name` of a bucket's folder goes in a local one. A key, unlike a path, may hold `..`."""
    if name.startswith("/") or ".." in name.replace("\\", "/").split("/"):
        raise UserError(f"{name}: a name that leads out of its folder. Rename it in the bucket.")
    return folder / name
