"""Writing files so that a crash leaves either the old content or the new."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfdefect.errors import UserError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write a file or folder to, which takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(PARTIAL_PREFIX + path.name)
    _remove(partial)
    try:
        yield partial
        for file in filter(Path.is_file, [partial, *partial.rglob("*")]):
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        if path.is_dir():
            _remove(path)
        partial.replace(path)
    except OSError as error:
        raise UserError(f"{path} could not be written: {error.strerror or error}. Nothing earlier is lost.") from error
    finally:
        _remove(partial)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
