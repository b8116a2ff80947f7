"""Where downloads, and photos that came inside label files, are kept."""

import hashlib
import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("TFDEFECT_CACHE") or user_cache_path("tfdefect")).absolute()


def store_photo(content: bytes) -> Path:
    """A file that holds `content`, so that an embedded photo can be read like any other."""
    path = cache_folder() / "photos" / hashlib.sha256(content).hexdigest()[:32]
    if not path.exists() or path.stat().st_size != len(content):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(content)
        Path(partial.name).replace(path)
    return path
