"""Telling URLs from paths. A location is either: a local path, or `scheme://bucket/key` with no slash at its end."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from tfdefect.errors import UserError

type Location = str | os.PathLike[str]

# Scheme → its file system's package, and our extra that installs it.
_SCHEMES = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs")}
_ALIASES = {"s3a": "s3", "gcs": "gs"}
_PREFIXES = tuple(f"{scheme}://" for scheme in _SCHEMES)
# `Path` leaves a URL only one slash, and fsspec chains schemes with `::`. A single letter is a drive.
_URL = re.compile(r"([a-z][a-z0-9+.:-]*[a-z0-9]):(//?)(.*)", re.IGNORECASE | re.DOTALL)
_CREDENTIALS = re.compile(r"^[^/]*@|^[^/]*:.*@|\?[\w-]+=")  # a secret key may hold slashes
_installed: set[str] = set()


def parse_location(given: Location) -> str:
    """What the user gave, as a location. `file://` becomes a path, and a URL that cannot be served is refused."""
    text = os.fspath(given)
    if not (url := _URL.fullmatch(text)) or (url[2] == "/" and os.path.isdir(f"{url[1]}:")):  # noqa: PTH112
        return text
    scheme, rest = _ALIASES.get(url[1].lower(), url[1].lower()), url[3]
    if scheme == "file":
        try:
            return str(Path.from_uri(text.replace("?", "%3F").replace("#", "%23")))
        except ValueError:
            raise UserError("A file:// URL names an absolute path on this machine, as in file:///data/a.") from None
    # No message repeats the rest, which may hold a password.
    if scheme not in _SCHEMES:
        raise UserError(f"{scheme}:// is not supported. Give a local path, or a URL with s3://, gs:// or file://.")
    if _CREDENTIALS.search(rest):
        raise UserError(
            f"A {scheme}:// URL takes no keys or parameters. Put credentials in the environment; see docs/storage.md."
        )
    if rest[:1] in ("", "/"):
        raise UserError(f"This {scheme}:// URL names no bucket.")
    if scheme not in _installed:
        package, extra = _SCHEMES[scheme]
        if not find_spec(package):
            raise UserError(f'{scheme}:// needs {package}. In the tfdefect folder, run: pip install ".[{extra}]"')
        _installed.add(scheme)
    return f"{scheme}://{rest.rstrip('/')}"


def absolute_location(given: Location) -> str:
    """`parse_location`, with a path made absolute. Links keep their names."""
    location = parse_location(given)
    if is_url(location):
        return location
    return os.path.abspath(os.path.expanduser(location)).replace("//", "/")  # noqa: PTH100, PTH111


def child(folder: Location, name: str) -> str:
    location = parse_location(folder)
    return f"{location}/{name}" if is_url(location) else str(Path(location, name))


def is_url(location: str) -> bool:
    return location.startswith(_PREFIXES)


def local_path(given: Location) -> Path:
    """For what cannot be kept in a bucket. Without this, a URL would be taken for a folder named `s3:`."""
    if is_url(location := parse_location(given)):
        raise UserError(f"{location}: a bucket cannot be used for this. Give a local path.")
    return Path(location)
