"""The files of one data set: a single walk of its folder, and finding the photo that a label names."""

import heapq
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from tfdefect.datasets.labels import RawPhoto
from tfdefect.datasets.problems import Problems, location
from tfdefect.errors import UserError
from tfdefect.media.photos import PHOTO_SUFFIXES

_SPLIT_PATTERNS = [
    re.compile(f"(?<![a-z])(?:{words})(?:[ _-]?set)?(?![a-z])")
    for words in (
        "(?P<train>train(?:ing|val)?)|(?P<val>val(?:id|idation)?)|(?P<test>test(?:ing)?)",
        "(?P<val>eval(?:uation)?|dev)|(?P<test>h[oe]ld[ _-]?out)",  # lower priority, as in `test-dev`
    )
]
_SKIPPED_FOLDERS = (".", "__MACOSX", "SegmentationClass", "SegmentationObject")  # VOC's masks are not photos


@lru_cache(maxsize=4096)
def infer_split(*names: str) -> str:
    """The split of the last name that indicates one (`valid`, `instances_val2017`, `Train`), else `all`."""
    for name in reversed(names):
        primary, secondary = ({match.lastgroup for match in p.finditer(name.lower())} for p in _SPLIT_PATTERNS)
        if len(splits := primary or secondary) == 1:
            return str(splits.pop())
    return "all"


def infer_source_splits(names: Sequence[str]) -> list[str]:
    """The split of each of several data sets, from its folder's name. A lone `test_flight_north` is not a split."""
    splits = [infer_split(name) for name in names]
    if "train" in splits and "all" not in splits:
        return splits
    words = (name.lower().rstrip("0123456789_- ") for name in names)
    return [infer_split(word) if any(p.fullmatch(word) for p in _SPLIT_PATTERNS) else "all" for word in words]


class Listing:
    """The files under a folder; or one label file, with the photos around it."""

    def __init__(self, path: Path, problems: Problems, *, labels_only: bool = False) -> None:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        path = Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would follow a link out of the data set
        self.problems = problems
        self.labels_only = labels_only  # assume that every referenced photo exists
        self.file = path if path.is_file() else None
        self.root = path.parent if self.file else path
        if self.file and self.root.name.lower() in ("annotations", "labels"):
            self.root = self.root.parent
        self._prefix = str(self.root).rstrip(os.sep) + os.sep

    def label_files(self, *suffixes: str, containing: bytes | None = None) -> list[Path]:
        """Files with one of these suffixes, and with a match for the pattern `containing` near their start."""
        if self.file and _suffix(self.file.name) not in suffixes:
            return []
        files = [self.file] if self.file else self.files(*suffixes)
        return [file for file in files if containing is None or head_matches(file, containing)]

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
        return infer_split(*self.name_of(file).split("/")[:-1])

    def split_of_file(self, file: Path) -> str:
        """The same for a file that labels many photos, whose own name may indicate the split too."""
        return infer_split(file.stem, *self.name_of(file).split("/")[:-1])

    def find_photo(self, name: str, label_file: Path, split: str = "all") -> Path | None:
        """The photo that `label_file` refers to as `name`, which may lack its suffix or be from another computer."""
        name = name.replace("\\", "/")
        beside = label_file.parent / name
        if (self.labels_only and name) or os.path.isfile(beside):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            return Path(os.path.normpath(beside)) if ".." in name else beside
        last = _normalize_name(name.rpartition("/")[2])
        candidates = [path for path in self._by_stem.get(_stem(last), ()) if _normalize_name(path.name) == last]
        return self._best_match(candidates or self._by_stem.get(last, []), label_file, split, name)

    def find_photo_by_stem(self, label_file: Path, split: str, filename: str) -> Path | None:
        """The photo with the stem of `label_file`. `filename` chooses between a.jpg and a.png."""
        candidates = self._by_stem.get(_normalize_name(label_file.stem), [])
        if len(candidates) > 1:
            # Hundreds of flights may each have this name, so narrow them cheaply before ranking them.
            for near in (f"{os.sep}{label_file.parent.name}{os.sep}", f"{label_file.parent.parent}{os.sep}"):
                candidates = [path for path in candidates if near in str(path)] or candidates
            depth = {path: common_prefix_length(path.parts, label_file.parts) for path in candidates}
            exact = [path for path in candidates if path.name == filename]
            deepest = max(depth.values())
            if any(depth[path] == deepest for path in exact):
                candidates = exact
        return self._best_match(candidates, label_file, split, self.name_of(label_file))

    def find_uploaded_photo(self, name: str, label_file: Path, split: str) -> Path | None:
        """The photo that a web server renamed to the last part of `name` on upload."""
        candidates = self._by_upload_name.get(_normalize_name(name.rpartition("/")[2]), [])
        return self._best_match(candidates, label_file, split, name)

    def match_score(self, photo: Path, label_file: Path, reference: str) -> tuple[bool, int, int]:
        """Sort key of a photo for a label's `reference`: (same name, folders shared with it, and with the label)."""
        *folders, last = reference.replace("\\", "/").split("/")
        same_name = _normalize_name(photo.stem) in (_normalize_name(last), _normalize_name(_stem(last)))
        named = common_prefix_length(reversed(photo.parts[:-1]), reversed(folders))
        return same_name, named, common_prefix_length(photo.parts[:-1], label_file.parts[:-1])

    def report_missing(self, name: str, label_file: Path, line: int | str | None = None) -> None:
        self.problems.warn("Labels without a photo, left out", f"{location(label_file, line)}: {name}")

    def report_unlabelled(self, photo: Path) -> None:
        self.problems.warn("Photos without labels, left out (an empty label marks background)", str(photo))

    def skip_shape(self, photo: RawPhoto, shape: str, line: int | str | None) -> None:
        photo.incomplete = True
        kind = "Shapes that give no box, left out; so is a photo with no other"
        self.problems.warn(kind, f"{location(photo.label_file, line)}: {shape}")

    def _best_match(self, candidates: list[Path], label_file: Path, split: str, reference: str) -> Path | None:
        """Cameras reuse names, so choose by split and by `match_score`. A tie raises a UserError."""
        if split != "all":
            splits = [self.split_of_folder(path) for path in candidates]
            wanted = split if split in splits else "all"
            candidates = [path for path, path_split in zip(candidates, splits, strict=True) if path_split == wanted]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        scored = ((self.match_score(path, label_file, reference), path) for path in candidates)
        (best, first), (runner_up, second) = heapq.nlargest(2, scored)
        if best == runner_up:
            raise UserError(f"{label_file}: could mean {second} or {first}; rename or remove one of them")
        return first

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        photos = defaultdict(list)
        for path in self.photos:
            photos[_normalize_name(_stem(path.name))].append(path)
        return photos

    @cached_property
    def _by_upload_name(self) -> dict[str, list[Path]]:
        photos = defaultdict(list)
        for path in self.photos:  # Django's rule, which Label Studio follows
            photos[re.sub(r"[^-\w.]", "", _normalize_name(path.name).replace(" ", "_"))].append(path)
        return photos

    @cached_property
    def _by_suffix(self) -> dict[str, list[Path]]:
        files, visited = defaultdict(list), set()
        for folder, subfolders, names in os.walk(self.root, followlinks=True, onerror=self._report_walk_error):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith(_SKIPPED_FOLDERS))
            parent = Path(folder)
            for name in sorted(names):
                if not name.startswith("."):
                    files[_suffix(name)].append(parent / name)
        return files

    def _report_walk_error(self, error: OSError) -> None:
        self.problems.warn("Folders that cannot be listed, left out", f"{error.filename}: {error.strerror}")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _suffix(name: str) -> str:
    """In lower case, and without a shard's number: `.record` for `train.record-00001-of-00010`."""
    return name[len(_stem(name)) :].lower().partition("-")[0]


def _normalize_name(name: str) -> str:
    """Windows ignores the case of file names, and macOS stores their accents apart from the letters."""
    return unicodedata.normalize("NFKC", name).strip().lower()


def common_prefix_length(first: Iterable[str], second: Iterable[str]) -> int:
    """How many leading parts of two paths are equal, ignoring case."""
    return sum(itertools.takewhile(bool, (a.lower() == b.lower() for a, b in zip(first, second, strict=False))))


def head_matches(file: Path, pattern: bytes) -> bool:
    """Whether the regular expression `pattern` occurs in the first 64 KiB of a file."""
    with file.open("rb", buffering=0) as stream:
        # Without its zero bytes a UTF-16 file matches too, and its reader then names what is wrong with it.
        return re.search(pattern, stream.read(1 << 16).replace(b"\0", b"")) is not None
