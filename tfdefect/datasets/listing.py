"""The files of one data set: a single walk of its folder, and finding the photo that a label names."""

import heapq
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from tfdefect.config.sections import DataSettings
from tfdefect.datasets.labels import RawPhoto
from tfdefect.datasets.problems import Problems, location
from tfdefect.errors import UserError
from tfdefect.files import walk
from tfdefect.media.photos import PHOTO_SUFFIXES
from tfdefect.storage.downloads import local_copy

_SPLIT_PATTERNS = [
    re.compile(f"(?<![a-z])(?:{words})(?:[ _-]?set)?(?![a-z])")
    for words in (
        "(?P<train>train(?:ing|val)?)|(?P<val>val(?:id|idation)?)|(?P<test>test(?:ing)?)",
        "(?P<val>eval(?:uation)?|dev)|(?P<test>h[oe]ld[ _-]?out)",  # lower priority, as in `test-dev`
    )
]
_MASK_FOLDERS = ("SegmentationClass", "SegmentationObject")  # VOC's masks are not photos
_UPLOAD_PREFIX = re.compile(
    r"^(?!20\d\d[01]\d[0-3]\d|([0-3]\d){2}20\d\d)[0-9a-f]{8}(?:-|__)"
)  # Label Studio's, which is no date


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

    def __init__(self, path: Path, problems: Problems, layout: DataSettings, *, labels_only: bool = False) -> None:
        path, self.problems = _locate(Path(), path), problems
        self.labels_only = labels_only  # assume that every referenced photo exists
        self.file = path if path.is_file() else None
        self.root = path.parent if self.file else path
        if self.file and self.root.name.lower() in ("annotations", "labels"):
            self.root = self.root.parent
        self._prefix = str(self.root).rstrip(os.sep) + os.sep
        given = layout.photos, layout.labels, layout.classes
        self.photo_folder, self.labels, self.classes = (_locate(self.root, name) if name else None for name in given)
        if self.labels and self.labels.is_file():
            self.file, self.labels = self.labels, None
        self._folders = [self.root, *filter(None, [self.labels])]
        self._walk, self._index = cache(self._walk_folder), cache(self._index_photos)

    def label_files(self, *suffixes: str, containing: bytes | None = None) -> list[Path]:
        """Files with one of these suffixes, and with a match for the pattern `containing` near their start."""
        if self.file and _suffix(self.file.name) not in suffixes:
            return []
        files = [self.file] if self.file else self.files(*suffixes, under=self.labels)
        return [file for file in files if containing is None or head_matches(file, containing)]

    def files(self, *suffixes: str, under: Path | None = None) -> list[Path]:
        """Every file with one of these lower-case suffixes, or with any, in a fixed order."""
        trees = map(self._walk, [under] if under else self._folders)
        files = (file for tree in trees for suffix in sorted(suffixes or tree) for file in tree[suffix])
        return list(dict.fromkeys(files))

    @cached_property
    def photos(self) -> list[Path]:
        return self.files(*PHOTO_SUFFIXES, under=self.photo_folder)

    def add_folders(self, folders: Iterable[Path]) -> None:
        """Widen the data set to folders outside its root."""
        self._folders += filter(Path.is_dir, folders)
        vars(self).pop("photos", None)
        self._index.cache_clear()

    def name_of(self, path: Path) -> str:
        """A path relative to the root, with forward slashes."""
        text = str(path)
        inside = text.startswith(self._prefix)
        return (text[len(self._prefix) :] if inside else os.path.relpath(text, self.root)).replace(os.sep, "/")

    def split_of_folder(self, file: Path) -> str:
        """The split that the folders between the root, or a folder named outside it, and `file` name."""
        name = self.name_of(file)
        for folder in (self.photo_folder, self.labels) if name.startswith("../") else ():
            name = file.relative_to(folder).as_posix() if folder and file.is_relative_to(folder) else name
        return infer_split(*name.split("/")[:-1])

    def split_of_file(self, file: Path) -> str:
        """The same for a file that labels many photos, whose own name may indicate the split too."""
        return infer_split(file.stem, *self.name_of(file).split("/")[:-1])

    def match(self, label_file: Path, split: str, *names: str, line: int | str | None = None) -> RawPhoto | None:
        """The photo that the first of a label's `names` to fit one refers to. A missing photo is reported."""
        for name in names[-1:] if self.labels_only else names:
            if path := self.find_photo(name, label_file, split, names[-1]):
                return RawPhoto(path, split, label_file, reference=names[0], scope=str(label_file))
        self.report_missing(names[0], label_file, line)
        return None

    def find_photo(self, name: str, label_file: Path, split: str = "all", filename: str = "") -> Path | None:
        """`name` may lack its suffix or be from another computer. `filename` chooses between a.jpg and a.png."""
        name = name.replace("\\", "/")
        beside = label_file.parent / name
        if (self.labels_only and name) or (not self.photo_folder and os.path.isfile(beside)):  # noqa: PTH113 - long names
            return Path(os.path.normpath(beside)) if ".." in name else beside
        candidates = self.photos_named(name)
        if len(candidates) > 1:  # hundreds of flights may each have this name, so narrow them cheaply before ranking
            named = f"{os.sep}{beside.parent.name}{os.sep}" if "/" in name else ""
            for near in (named, f"{label_file.parent.parent}{os.sep}"):
                candidates = [path for path in candidates if near in str(path)] or candidates
        if split != "all":
            splits = [self.split_of_folder(path) for path in candidates]
            wanted = split if split in splits else "all"
            candidates = [path for path, path_split in zip(candidates, splits, strict=True) if path_split == wanted]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        scored = (((self.match_score(path, label_file, name), path.name == filename), path) for path in candidates)
        (best, first), (runner_up, second) = heapq.nlargest(2, scored)
        if best == runner_up:
            raise UserError(f"{label_file}: could mean {second} or {first}; rename or remove one of them")
        return first

    def photos_named(self, name: str, folder: str | None = None) -> list[Path]:
        """The photos, perhaps of one folder only, with the last part of `name`; else with it before or after upload."""
        last = name.replace("\\", "/").rpartition("/")[2]
        decoded, original = normalize_name(unquote(last)), _before_upload(last)
        keys: list[tuple[Callable[[str], str], str]] = [(normalize_name, normalize_name(last))]
        keys += [(normalize_name, decoded), (normalize_name, original), (_before_upload, decoded)]
        if original != decoded or "/upload/" in name:
            keys.append((_as_uploaded, original))
        return next(filter(None, (self._index(spell, bool(folder)).get((folder, key)) for spell, key in keys)), [])

    def match_score(self, photo: Path, label_file: Path, reference: str) -> tuple[int, int]:
        """Sort key of a photo for a label's `reference`: the folders that it shares with that, and with the label."""
        folders = reference.replace("\\", "/").split("/")[:-1]
        named = common_prefix_length(reversed(photo.parts[:-1]), reversed(folders))
        return named, common_prefix_length(photo.parts[:-1], label_file.parts[:-1])

    def report_missing(self, name: str, label_file: Path, line: int | str | None = None) -> None:
        self.problems.warn("Labels without a photo, left out", f"{location(label_file, line)}: {name}")

    def skip_shape(self, photo: RawPhoto, shape: str, line: int | str | None) -> None:
        photo.incomplete = True
        detail = f"{location(photo.label_file, line)}: {shape} in {photo.path.name}"
        self.problems.warn("Shapes that give no box, left out", detail)

    def _index_photos(self, spell: Callable[[str], str], by_folder: bool) -> dict[tuple[str | None, str], list[Path]]:
        photos = defaultdict(list)
        for path in self.photos:
            for key in {spell(path.name), spell(_stem(path.name))}:
                photos[str(path).rpartition(os.sep)[0] if by_folder else None, key].append(path)
        return photos

    def _walk_folder(self, root: Path) -> dict[str, list[Path]]:
        files, errors = defaultdict(list), list[OSError]()
        for folder, names in walk(root, errors.append):
            for name in () if (parent := Path(folder)).name.startswith(_MASK_FOLDERS) else names:
                files[_suffix(name)].append(parent / name)
        for error in errors:
            self.problems.warn("Folders that cannot be listed, left out", f"{error.filename}: {error.strerror}")
        return files


def _locate(root: Path, name: str | os.PathLike[str]) -> Path:
    name = local_copy(name)
    for path in (root / name, name.expanduser()):
        if path.exists():
            return Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would follow a link out of the data set
    raise UserError(f"{name}: no such file or folder")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _suffix(name: str) -> str:
    """In lower case, and without a shard's number: `.record` for `train.record-00001-of-00010`."""
    return name[len(_stem(name)) :].lower().partition("-")[0]


def normalize_name(name: str) -> str:
    """Windows ignores the case of file names, and macOS stores their accents apart from the letters."""
    return unicodedata.normalize("NFKC", name).strip().lower()


def _before_upload(name: str) -> str:
    return _UPLOAD_PREFIX.sub("", normalize_name(unquote(name)))


def _as_uploaded(name: str) -> str:
    """Django's rule, which Label Studio follows."""
    return re.sub(r"[^-\w.]", "", normalize_name(name).replace(" ", "_"))


def common_prefix_length(first: Iterable[str], second: Iterable[str]) -> int:
    """How many leading parts of two paths are equal, ignoring case."""
    return sum(itertools.takewhile(bool, (a.lower() == b.lower() for a, b in zip(first, second, strict=False))))


def head_matches(file: Path, pattern: bytes) -> bool:
    """Whether the regular expression `pattern` occurs in the first 64 KiB of a file."""
    if not file.is_file():
        raise UserError(f"{file}: a link to nothing, or not a regular file")
    with file.open("rb", buffering=0) as stream:
        # Without its zero bytes a UTF-16 file matches too, and its reader then names what is wrong with it.
        return re.search(pattern, stream.read(1 << 16).replace(b"\0", b"")) is not None
