"""A text file of paths, which stands for a folder. Its photos are not looked up, so that millions take seconds."""

import os
import posixpath

from tfdefect.errors import UserError
from tfdefect.flight.bucket_inputs import Files
from tfdefect.flight.sources import MEDIA_SUFFIXES, suffix_of
from tfdefect.parsing import read_text
from tfdefect.storage import filesystem
from tfdefect.storage.downloads import local_copy
from tfdefect.threads import parallel_map
from tfdefect.urls import absolute_location, is_url, parse_location

LIST_SUFFIX = ".txt"


def read_path_list(location: str) -> tuple[Files, list[str]]:
    """The files and the folders that it lists, one a line. Relative paths start at the list's own folder."""
    files: Files = {}
    doubtful, home = [], os.path.dirname(location)  # noqa: PTH120
    for number, line in enumerate(read_text(local_copy(location)).splitlines(), 1):
        if not (line := line.strip().strip('"')):
            continue
        try:
            entry = _locate(line, home)
        except UserError as error:
            raise UserError(f"{location}:{number}: {error}") from None
        if (suffix := suffix_of(entry)) in MEDIA_SUFFIXES or suffix == ".srt":
            files[entry] = None
        else:
            doubtful.append((number, entry))

    def is_folder(line: tuple[int, str]) -> bool:
        """Leaving out a folder or a mistyped name as just another file would leave photos unexamined."""
        number, entry = line
        if filesystem.stat(entry):
            return False
        if not filesystem.is_folder(entry):
            raise UserError(f"{location}:{number}: names no photo, video or folder. Give one path or URL a line.")
        return True

    folders = []
    for (_, entry), listed_folder in zip(doubtful, parallel_map(is_folder, doubtful, filesystem.REQUESTS), strict=True):
        if listed_folder:
            folders.append(entry)
        else:
            files[entry] = None
    return files, folders


def _locate(line: str, home: str) -> str:
    if "\0" in line:
        raise UserError("not UTF-8 text; save the file as UTF-8")
    if is_url(entry := parse_location(line)):
        return entry
    if entry.startswith(("/", "~/")):
        return absolute_location(entry)
    if is_url(home):
        scheme, _, folder = home.partition("://")
        return f"{scheme}://{posixpath.normpath(f'{folder}/{entry}')}"
    return absolute_location(os.path.join(home, entry))  # noqa: PTH118
