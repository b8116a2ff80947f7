"""The files of one data set: a single walk of its folder, and finding the photo that a label names."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from tfdefect.datasets.photos import PHOTO_SUFFIXES
from tfdefect.datasets.problems import Problems, place
from tfdefect.errors import UserError

_SPLIT_WORDS = {"train": "train(?:ing|val)?", "val": "val(?:id|idation)?", "test": "test(?:ing)?"}
_SPLIT = re.compile(
    "(?<![a-z])(?:" + "|".join(f"(?P<{split}>{word})" for split, word in _SPLIT_WORDS.items()) + ")(?:set)?(?![a-z])"
)
_HEAD_BYTES = 1 << 16


def split_named(*names: str) -> str:
    """The split that the last telling name stands for (`valid`, `instances_val2017`, `Train`), else `all`."""
    for name in reversed(names):
        if len(splits := {match.lastgroup for match in _SPLIT.finditer(name.lower())}) == 1:
            return str(splits.pop())
    return "all"


class Listing:
    """The files under a folder; or one label file, with the photos around it."""

    def __init__(self, path: Path, problems: Problems) -> None:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        path = Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would follow a link out of the data set
        self.problems = problems
        self.file = path if path.is_file() else None
        self.root = path.parent if self.file else path
        if self.file and self.root.name.lower() in ("annotations", "labels"):
            self.root = self.root.parent
        self._prefix = str(self.root).rstrip(os.sep) + os.sep

    def label_files(self, *suffixes: str, containing: bytes | None = None) -> list[Path]:
        """Files with one of these suffixes, and with a match for the pattern `containing` near their start."""
        if self.file:
            files = [self.file] if self.file.suffix.lower() in suffixes else []
        else:
            files = self.files(*suffixes)
        return [file for file in files if containing is None or re.search(containing, _head(file))]

    def files(self, *suffixes: str) -> list[Path]:
        """Every file under the root with one of these lower-case suffixes, in a fixed order."""
        return [file for suffix in sorted(suffixes) for file in self._by_suffix.get(suffix, ())]

    @cached_property
    def photos(self) -> list[Path]:
        return self.files(*PHOTO_SUFFIXES)

    def name_of(self, path: Path) -> str:
        """A path relative to the root, with forward slashes."""
        text = str(path)
        inside = text.startswith(self._prefix)
        return (text[len(self._prefix) :] if inside else os.path.relpath(text, self.root)).replace(os.sep, "/")

    def split_of_folder(self, file: Path) -> str:
        """The split that the folders between the root and `file` name."""
        return split_named(*self.name_of(file).split("/")[:-1])

    def split_of_file(self, file: Path) -> str:
        """The same for a file that labels many photos, whose own name may tell too."""
        return split_named(file.stem, *self.name_of(file).split("/")[:-1])

    def find_photo(self, name: str, label_file: Path, split: str = "all") -> Path | None:
        """The photo that `label_file` calls `name`, which may be a path on the computer where it was labelled."""
        name = name.replace("\\", "/")
        beside = label_file.parent / name
        if os.path.isfile(beside):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            return Path(os.path.normpath(beside)) if ".." in name else beside
        parts = name.lower().split("/")
        stem = _stem(parts[-1])
        namesakes = self._by_stem.get(stem, ())
        return self._nearest([p for p in namesakes if p.name.lower() == parts[-1]], label_file, split, parts)

    def photo_named_like(self, label_file: Path, split: str = "all") -> Path | None:
        """The photo with the same name as `label_file`, suffix apart."""
        stem = label_file.stem.lower()
        return self._nearest(self._by_stem.get(stem, []), label_file, split, self.name_of(label_file).split("/"))

    def report_missing(self, name: str, label_file: Path, line: int | str | None = None) -> None:
        self.problems.warn("Labels without a photo, left out", f"{place(label_file, line)}: {name}")

    def _nearest(self, candidates: list[Path], label_file: Path, split: str, parts: list[str]) -> Path | None:
        """Cameras reuse names, so choose by the folders that the label names, its split, then its own place."""
        if split != "all":
            candidates = [path for path in candidates if self.split_of_folder(path) in (split, "all")]
        if len(candidates) < 2:
            return candidates[0] if candidates else None

        def closeness(path: Path) -> tuple[int, bool, int]:
            named = _shared(reversed(path.parts[:-1]), reversed(parts[:-1]))
            return named, self.split_of_folder(path) == split, _shared(path.parts, label_file.parts)

        first, second, *_ = sorted(candidates, key=closeness, reverse=True)
        if closeness(first) == closeness(second):
            raise UserError(f"{label_file}: could mean {first} or {second}; rename or remove one of them")
        return first

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        photos = defaultdict(list)
        for path in self.photos:
            photos[_stem(path.name.lower())].append(path)
        return photos

    @cached_property
    def _by_suffix(self) -> dict[str, list[Path]]:
        files, visited = defaultdict(list), set()
        for folder, subfolders, names in os.walk(self.root, followlinks=True, onerror=self._report_unlisted):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
            parent = Path(folder)
            for name in sorted(names):
                if not name.startswith("."):
                    files[name[len(_stem(name)) :].lower()].append(parent / name)
        return files

    def _report_unlisted(self, error: OSError) -> None:
        self.problems.warn("Folders that cannot be listed, left out", f"{error.filename}: {error.strerror}")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    """How many leading path parts are the same, case apart."""
    return len(os.path.commonprefix([[part.lower() for part in parts] for parts in (first, second)]))


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)
