"""From paths to a `Dataset`: recognise each format, check labels against photos, and merge by class name."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tfdefect.config import preset
from tfdefect.datasets.boxes import WrongSize
from tfdefect.datasets.download import download_cplid
from tfdefect.datasets.formats import READERS
from tfdefect.datasets.labels import RawLabels
from tfdefect.datasets.listing import Listing, head_matches, infer_source_splits, infer_split
from tfdefect.datasets.problems import Problems
from tfdefect.datasets.unread import OUR_RESULTS, describe_unread
from tfdefect.datasets.validation import drop_wrong_folder_matches, validated_photos
from tfdefect.errors import UserError
from tfdefect.files import as_paths
from tfdefect.records import Dataset, Photo, with_unique_ids
from tfdefect.storage.downloads import local_data

DataPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_SPLIT_ORDER = ("train", "val", "test", "all")
_CATEGORY_ID_ORDER: tuple[str, ...] = ("val", "test", "all", "train")  # the first gives `Dataset.category_ids`


class _DataSource(NamedTuple):
    name: str
    listing: Listing
    raw: RawLabels


def load_dataset(paths: DataPaths, format: str | None = None, **layout: Any) -> Dataset:
    """Read a data set in any supported label format, or merge several by class name. No pixels are decoded.

    Args:
        paths: A folder or label file, or several, as paths or URLs. Errors raise a `UserError`; warnings are logged.
        format: The label format, such as `"coco"`. Needed only where the files match two formats.
        **layout: Paths, each inside the data set or else as usual, for a layout that is not recognised: `photos`,
            `labels`, and YOLO's `classes`. And `exif`: whether the labelling tool `"applied"` or `"ignored"` it.

    Returns:
        A `Dataset`: `classes` holds the class names, and `splits` each split's photos with their annotations.

    Example:
        >>> boxes = tfdefect.load_dataset("towers").splits["train"][0].annotations.boxes  # [N,4] xyxy in pixels
    """
    dataset, problems = index_dataset(paths, format=format, **layout)
    problems.raise_or_log()
    return dataset


def index_dataset(
    paths: DataPaths, wrong_size: WrongSize | None = None, *, labels_only: bool = False, **layout: Any
) -> tuple[Dataset, Problems]:
    """What could be read, and every problem found. Only the photos' headers are opened.

    With `labels_only` the photos need not exist, and are assumed to have the sizes that their labels state.
    """
    given = {f"data.{key}": os.fspath(value) for key, value in layout.items() if value}
    problems, settings = Problems(), preset("demo").with_settings(given).data  # which names a mistyped option
    if not (located := list(map(_locate, as_paths(paths)))):
        raise UserError("no data set was given")
    sources = [
        _read_source(Listing(path, problems, settings, labels_only=labels_only), name, settings.format)
        for path, name in zip(located, _source_names(located), strict=True)
    ]
    declared = [name for source in sources for name in source.raw.class_names]
    used = {item.class_name for source in sources for photo in source.raw.photos for item in photo.objects}
    label_of = {name: label for label, name in enumerate(dict.fromkeys(filter(None, declared + sorted(used))))}

    splits = defaultdict(list)
    # With `--data set/train --data set/val`, each path is a split.
    defaults = infer_source_splits([source.listing.root.name for source in sources]) if len(sources) > 1 else ["all"]
    for source, default in zip(sources, defaults, strict=True):
        for split, photo in validated_photos(source.listing, source.raw, label_of, settings.exif, wrong_size):
            splits[default if split == "all" else split].append(replace(photo, source=source.name))
    if not splits and not problems.has_errors:
        cause = problems[0].detail if problems else sources[0].listing.root
        kind = "No labelled photo was found; if the photos lie elsewhere, name their folder with --photos"
        problems.error(kind, str(cause))

    raw_ids = sources[0].raw.category_ids if len(sources) == 1 else {}
    ids = {key: _category_ids(label_of, raw_ids[key]) for key in _CATEGORY_ID_ORDER if key in raw_ids}
    return Dataset(
        classes=tuple(label_of),
        category_ids=next(iter(ids.values()), _category_ids(label_of, {})),
        splits={split: with_unique_ids(splits[split]) for split in _SPLIT_ORDER if split in splits},
        split_category_ids=ids,
    ), problems


def select_split(dataset: Dataset, name: str | None = None) -> tuple[str, tuple[Photo, ...]]:
    """A split and its name: the one asked for, else `val`, else `test`, else the only one."""
    if name is None:
        wanted = list(dataset.splits) if len(dataset.splits) == 1 else ["val", "test"]
    else:
        wanted = [name] if infer_split(name) == "all" else [name, infer_split(name)]
    for split in wanted:
        if split in dataset.splits:
            return split, dataset.splits[split]
    cause = "there is no val or test split" if name is None else f"there is no split named {name!r}"
    raise UserError(f"{cause}; choose with --split from: {', '.join(dataset.splits)}")


def _locate(path: str) -> Path:
    if path == "cplid" and not Path(path).exists():
        return download_cplid()
    return local_data(path).expanduser()


def _source_names(paths: Sequence[Path]) -> list[str]:
    """The shortest suffixes of the paths that are all distinct."""
    parts = [path.resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        raise UserError(f"a data set is given twice: {', '.join(map(str, paths))}")
    suffixes = (["/".join(path[-length:]) for path in parts] for length in itertools.count(1))
    return next(names for names in suffixes if len(set(names)) == len(names))


def _read_source(listing: Listing, name: str, format: str | None) -> _DataSource:
    if format is not None and format not in READERS:
        raise UserError(f"unknown label format {format!r}; choose from: {', '.join(READERS)}")
    path = listing.file or listing.root
    found: dict[str, list[Path]] = {}
    for kind in [format] if format else READERS:
        files = READERS[kind].find(listing)
        if kind in ("cvat", "csv"):
            files = [file for file in files if not head_matches(file, OUR_RESULTS)]
        found |= {kind: files} if files else {}
    if not found:
        cause = f"{path}: found no labels in {format or 'any of these formats: ' + ', '.join(READERS)}"
        raise UserError("\n  ".join([cause, *describe_unread(listing)]))
    if len(found) > 1:
        matches = " and ".join(f"{kind} ({listing.name_of(files[0])})" for kind, files in found.items())
        raise UserError(
            f"{path} holds labels as {matches}; choose with --format, or name their file or folder with --labels"
        )
    ((kind, files),) = found.items()
    if listing.classes and kind != "yolo":
        raise UserError(f"{path} holds labels as {kind}, which name their own classes; leave out --classes")
    raw = READERS[kind].read(listing, files)
    raw.photos = drop_wrong_folder_matches(listing, raw.photos)

    labelled = {str(photo.path) for photo in raw.photos}
    # A single label file covers only the folders that its photos are in.
    folders = {photo.path.parent for photo in raw.photos} if listing.file else None
    unlabelled = [one for one in listing.photos if str(one) not in labelled and (not folders or one.parent in folders)]
    if unlabelled and kind == "yolo" and not listing.labels and not listing.problems.has_errors:
        for line in describe_unread(listing, {one.label_file.parent for one in raw.photos}, only_yolo=True):
            (listing.problems.warn if raw.photos else listing.problems.error)("Label files that were not read", line)
    for path in unlabelled:
        listing.problems.warn("Photos without labels, left out (an empty label marks background)", str(path), path)
    return _DataSource(name, listing, raw)


def _category_ids(class_names: Iterable[str], known: Mapping[str, int]) -> tuple[int, ...]:
    unused = itertools.count(max(known.values(), default=0) + 1)
    return tuple(known[name] if name in known else next(unused) for name in class_names)
