"""From paths to a `Dataset`: recognise each format, check labels against photos, and merge by class name."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tfdefect.datasets.boxes import WrongSize, clean_annotations, to_upright_pixels
from tfdefect.datasets.download import download_cplid
from tfdefect.datasets.formats import READERS
from tfdefect.datasets.labels import NO_SPLIT, Box, RawLabels, RawObject, RawPhoto
from tfdefect.datasets.listing import Listing, infer_source_splits, infer_split
from tfdefect.datasets.problems import UNREADABLE_PHOTOS, Problems
from tfdefect.errors import UserError
from tfdefect.files import as_paths
from tfdefect.media.photos import Header, read_header
from tfdefect.records import Dataset, Photo

DataPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_SPLIT_ORDER = ("train", "val", "test", "all")
_CATEGORY_ID_ORDER: tuple[str, ...] = ("val", "test", "all", "train")  # the first gives `Dataset.category_ids`


class _DataSource(NamedTuple):
    name: str
    listing: Listing
    raw: RawLabels


def load_dataset(paths: DataPaths, format: str | None = None) -> Dataset:
    """Read a data set in any supported label format, or merge several by class name. No pixels are decoded.

    Args:
        paths: A folder or label file, or several. Errors in the labels raise a `UserError`; warnings are logged.
        format: The label format, such as `"coco"`. Needed only where the files match two formats.

    Returns:
        A `Dataset`: `classes` holds the class names, and `splits` each split's photos with their annotations.

    Example:
        >>> boxes = tfdefect.load_dataset("towers").splits["train"][0].annotations.boxes  # [N,4] xyxy in pixels
    """
    dataset, problems = index_dataset(paths, format)
    problems.raise_or_log()
    return dataset


def index_dataset(
    paths: DataPaths, format: str | None = None, wrong_size: WrongSize | None = None, *, labels_only: bool = False
) -> tuple[Dataset, Problems]:
    """What could be read, and every problem found. Only the photos' headers are opened.

    With `labels_only` the photos need not exist, and are assumed to have the sizes that their labels state.
    """
    problems = Problems()
    if not (located := list(map(_locate, as_paths(paths)))):
        raise UserError("no data set was given")
    sources = [
        _read_source(Listing(path, problems, labels_only=labels_only), name, format)
        for path, name in zip(located, _source_names(located), strict=True)
    ]
    declared = [name for source in sources for name in source.raw.class_names]
    used = {item.class_name for source in sources for photo in source.raw.photos for item in photo.objects}
    label_of = {name: label for label, name in enumerate(dict.fromkeys(filter(None, declared + sorted(used))))}

    splits = defaultdict(list)
    # With `--data set/train --data set/val`, each path is a split.
    defaults = infer_source_splits([source.listing.root.name for source in sources]) if len(sources) > 1 else ["all"]
    for source, default in zip(sources, defaults, strict=True):
        for split, photo in _validated_photos(source, label_of, wrong_size):
            splits[default if split == "all" else split].append(photo)
    if not splits and not problems.has_errors:
        cause = problems[0].detail if problems else sources[0].listing.root
        kind = "No labelled photo was found; photos belong in the same folder as their labels, or below it"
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


def with_unique_ids(photos: Sequence[Photo]) -> tuple[Photo, ...]:
    """The photos with their own ids if those are all given and distinct, else numbered from 1."""
    if len({photo.id for photo in photos} - {""}) == len(photos):
        return tuple(photos)
    return tuple(replace(photo, id=number) for number, photo in enumerate(photos, 1))


def _locate(path: str) -> Path:
    if path == "cplid" and not Path(path).exists():
        return download_cplid()
    return Path(path).expanduser()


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
    found = {kind: files for kind in ([format] if format else READERS) if (files := READERS[kind].find(listing))}
    if not found:
        raise UserError(f"{path}: found no labels in {format or 'any of these formats: ' + ', '.join(READERS)}")
    if len(found) > 1:
        matches = " and ".join(f"{kind} ({listing.name_of(files[0])})" for kind, files in found.items())
        raise UserError(
            f"{path} holds labels as {matches}; "
            "choose with --format (in training: --set data.format=NAME), or give the label file's own path"
        )
    ((kind, files),) = found.items()
    raw = READERS[kind].read(listing, files)
    raw.photos = _drop_wrong_folder_matches(listing, raw.photos)

    labelled = {str(photo.path) for photo in raw.photos}
    # A single label file covers only the folders that its photos are in.
    folders = {photo.path.parent for photo in raw.photos} if listing.file else None
    for path in listing.photos:
        if str(path) not in labelled and (folders is None or path.parent in folders):
            listing.report_unlabelled(path)
    return _DataSource(name, listing, raw)


def _drop_wrong_folder_matches(listing: Listing, entries: list[RawPhoto]) -> list[RawPhoto]:
    """Drop labels that matched a photo by name only, in a worse folder than the labels beside them did."""

    def folders(entry: RawPhoto) -> tuple[tuple[str, str], str]:
        """((the label's folder, the folder that it refers to), the folder where the photo was found)."""
        named = entry.reference.replace("\\", "/").rpartition("/")[0]
        return (str(entry.label_file).rpartition(os.sep)[0], named), str(entry.path).rpartition(os.sep)[0] + os.sep

    scores: dict[tuple[str, str], dict[str, tuple[int, int]]] = defaultdict(dict)
    for entry in entries:
        origin, folder = folders(entry)
        if origin[1] and entry.name is None and folder not in scores[origin]:
            scores[origin][folder] = listing.match_score(entry.path, entry.label_file, entry.reference)[1:]
    wrong = set()
    for origin, found in scores.items():
        best = max(found.values())
        best_folders = tuple(folder for folder, score in found.items() if score == best)
        wrong |= {(origin, folder) for folder in found if not folder.startswith(best_folders)}
    return _keep_matched(listing, entries, [not wrong or folders(entry) not in wrong for entry in entries])


def _keep_matched(listing: Listing, entries: list[RawPhoto], matched: list[bool]) -> list[RawPhoto]:
    """The entries that are `matched`. The others are reported as labels without a photo."""
    for entry, is_matched in zip(entries, matched, strict=True):
        if not is_matched:
            listing.report_missing(entry.reference, entry.label_file)
    return list(itertools.compress(entries, matched))


def _validated_photos(
    source: _DataSource, label_of: Mapping[str, int], wrong_size: WrongSize | None
) -> Iterator[tuple[str, Photo]]:
    """(split, photo) in order of name. A photo that several files label gets the objects of them all."""
    listing, problems = source.listing, source.listing.problems
    by_photo: dict[tuple[str, str, str], list[RawPhoto]] = defaultdict(list)
    for entry in source.raw.photos:
        by_photo[entry.name or listing.name_of(entry.path), entry.split, str(entry.path)].append(entry)
    for (name, split, _), entries in sorted(by_photo.items()):
        if len(entries) > 1:  # a label whose own photo is missing may have matched this one by name
            scores = [listing.match_score(entry.path, entry.label_file, entry.reference) for entry in entries]
            entries = _keep_matched(listing, entries, [score == max(scores) for score in scores])
        first = entries[0]
        if any(entry.incomplete for entry in entries) and not any(entry.objects for entry in entries):
            continue
        if split == NO_SPLIT:
            problems.warn("Labelled photos that are in no split's list, left out", str(first.path))
            continue
        try:
            header = _header_from_label(first) if listing.labels_only else read_header(first.path)
        except UserError as error:
            problems.error(UNREADABLE_PHOTOS, f"{error} ({name} in {first.label_file})" if first.name else str(error))
            continue
        objects: list[tuple[RawObject, Box]] = []
        for entry in entries:
            objects += zip(entry.objects, to_upright_pixels(entry, header, wrong_size, problems), strict=True)
        annotations = clean_annotations(objects, header[:2], label_of, problems)
        photo_id = "" if first.id is None else first.id
        yield split, Photo(first.path, header.width, header.height, annotations, photo_id, source.name, name)


def _header_from_label(photo: RawPhoto) -> Header:
    if not all(1 <= side < math.inf for side in photo.size):
        raise UserError(f"{photo.label_file}: {photo.path.name} is missing, and its label states no size")
    return Header(round(photo.size[0]), round(photo.size[1]), orientation=1)


def _category_ids(class_names: Iterable[str], known: Mapping[str, int]) -> tuple[int, ...]:
    unused = itertools.count(max(known.values(), default=0) + 1)
    return tuple(known[name] if name in known else next(unused) for name in class_names)
