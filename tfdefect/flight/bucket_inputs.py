"""The files that a URL names: one, those below a folder, or those that match a glob."""

import glob
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import accumulate, takewhile

from tfdefect.errors import UserError
from tfdefect.files import HIDDEN_FOLDERS
from tfdefect.output_folder import PICTURE_FOLDER_MARKERS
from tfdefect.storage import filesystem
from tfdefect.storage.filesystem import Stat
from tfdefect.threads import parallel_map

type Files = dict[str, Stat | None]  # by location

WILDCARD = re.compile(r"[*?[]")


def expand_url(url: str) -> tuple[str, Files]:
    """The folder that it starts in, and its files."""
    if stat := filesystem.stat(url):
        return url.rpartition("/")[0], {url: stat}
    if files := _walk(url):
        return url, files
    parts = url.split("/")
    fixed = len(list(takewhile(lambda part: not WILDCARD.search(part), parts)))
    if not 2 < fixed < len(parts):
        raise UserError(f"{url}: no such file or folder")
    root, pattern = "/".join(parts[:fixed]), parts[fixed:]
    levels, matches = (
        list(takewhile("**".__ne__, pattern)),
        re.compile(glob.translate("/".join(pattern), recursive=True)),
    )

    def below_root(location: str) -> list[str]:
        return location[len(root) + 1 :].split("/")

    def is_matched(file: str) -> bool:
        """Itself, or a folder that it is in."""
        return any(map(matches.match, accumulate(below_root(file), "{}/{}".format)))

    files = _walk(
        root, lambda folder: all(fnmatchcase(*pair) for pair in zip(below_root(folder), levels, strict=False))
    )
    return root, {file: stat for file, stat in files.items() if is_matched(file)}


def _walk(url: str, enters: Callable[[str], bool] = lambda folder: True) -> Files:
    """Like `files.walk`. A folder at a time, as a whole season's listing would take gigabytes."""
    found: Files = {}
    level = [url]
    while level:
        listings, below = parallel_map(filesystem.list_folder, level, filesystem.REQUESTS), []
        for parent, (folders, files) in zip(level, listings, strict=True):
            found |= {f"{parent}/{name}": stat for name, stat in files.items() if not name.startswith(".")}
            visible = (name for name in folders if not name.startswith(HIDDEN_FOLDERS))
            below += [f"{parent}/{name}" for name in visible if PICTURE_FOLDER_MARKERS.get(name) not in files]
        level = list(filter(enters, below))
    return found
