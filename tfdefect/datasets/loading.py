"""From paths to a `Dataset`: recognise each format, check labels against photos, and merge by class name."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tfdefect.datasets.boxes import clean_annotations
from tfdefect.datasets.download import download_cplid
from tfdefect.datasets.formats import READERS
from tfdefect.datasets.frames import WrongSize, upright_boxes
from tfdefect.datasets.labels import UNLISTED, StatedPhoto, StatedSet
from tfdefect.datasets.listing import Listing, split_named, splits_of_paths
from tfdefect.datasets.problems import UNREADABLE_PHOTOS, Problems
from tfdefect.errors import UserError
from tfdefect.media.photos import Header, read_header
from tfdefect.records import Dataset, Photo

DataPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_SPLIT_ORDER = ("train", "val", "test", "all")


class _Source(NamedTuple):
    name: str
    listing: Listing
    stated: StatedSet


def load_dataset(paths: DataPaths, format: str | None = None) -> Dataset:
    """Read one data set, or merge several. Errors in the labels raise a UserError; warnings are logged."""
    dataset, problems = index_dataset(paths, format)
    problems.raise_or_log()
    return dataset


def index_dataset(
    paths: DataPaths, format: str | None = None, wrong_size: WrongSize | None = None, *, labels_only: bool = False
) -> tuple[Dataset, Problems]:
    """What could be read, and every problem met. Only the photos' headers are opened.

    With `labels_only` the photos need not exist, and are taken to have the sizes that their labels state.
    """
    problems = Problems()
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise UserError("no data set was given")
    located = [_locate(path) for path in given]
    sources = [
        _read_source(Listing(path, problems, labels_only=labels_only), name, format)
        for path, name in zip(located, _source_names(located), strict=True)
    ]
    declared = [name for source in sources for name in source.stated.classes]
    used = {item.name for source in sources for photo in source.stated.photos for item in photo.objects}
    labels = {name: label for label, name in enumerate(dict.fromkeys(filter(None, declared + sorted(used))))}

    splits = defaultdict(list)
    # With `--data set/train --data set/val`, each path is a split.
    wholes = splits_of_paths([source.listing.root.name for source in sources]) if len(sources) > 1 else ["all"]
    for source, whole in zip(sources, wholes, strict=True):
        for split, photo in _checked_photos(source, labels, wrong_size):
            splits[whole if split == "all" else split].append(photo)
    if not splits and not problems.has_errors:
        cause = problems[0].detail if problems else sources[0].listing.root
        problems.error(
            "No labelled photo was found; photos belong in the same folder as their labels, or below it", str(cause)
        )

    stated_ids = sources[0].stated.category_ids if len(sources) == 1 else {}
    ids: dict[str, tuple[int, ...]] = {
        split: _category_ids(labels, stated_ids[split])
        for split in ("val", "test", "all", "train")
        if split in stated_ids
    }
    return Dataset(
        classes=tuple(labels),
        category_ids=next(iter(ids.values()), _category_ids(labels, {})),
        splits={split: with_unique_ids(splits[split]) for split in _SPLIT_ORDER if split in splits},
        split_category_ids=ids,
    ), problems


def select_split(dataset: Dataset, name: str | None = None) -> tuple[str, tuple[Photo, ...]]:
    """A split and its name: the one asked for, else `val`, else `test`, else the only one."""
    usual = ["val", "test", *(dataset.splits if len(dataset.splits) == 1 else ())]
    wanted = usual if name is None else [name, *{split_named(name)} - {"all"}]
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


def _locate(path: str | os.PathLike[str]) -> Path:
    if os.fspath(path) == "cplid" and not Path(path).exists():
        return download_cplid()
    return Path(path).expanduser()


def _source_names(paths: Sequence[Path]) -> list[str]:
    """The shortest endings of the paths that tell them apart."""
    parts = [path.resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        raise UserError(f"a data set is given twice: {', '.join(map(str, paths))}")
    endings = (["/".join(whole[-length:]) for whole in parts] for length in itertools.count(1))
    return next(names for names in endings if len(set(names)) == len(names))


def _read_source(listing: Listing, name: str, format: str | None) -> _Source:
    if format is not None and format not in READERS:
        raise UserError(f"unknown label format {format!r}; choose from: {', '.join(READERS)}")
    path = listing.file or listing.root
    found = {kind: files for kind in ([format] if format else READERS) if (files := READERS[kind].find(listing))}
    if not found:
        raise UserError(f"{path}: found no labels in {format or 'any of these formats: ' + ', '.join(READERS)}")
    if len(found) > 1:
        fits = " and ".join(f"{kind} ({listing.name_of(files[0])})" for kind, files in found.items())
        raise UserError(
            f"{path} holds labels as {fits}; "
            "choose with --format (in training: --set data.format=NAME), or give the label file's own path"
        )
    ((kind, files),) = found.items()
    stated = READERS[kind].read(listing, files)
    stated.photos = _without_strays(listing, stated.photos)
    _report_unlabelled(listing, stated)
    return _Source(name, listing, stated)


def _without_strays(listing: Listing, claims: list[StatedPhoto]) -> list[StatedPhoto]:
    """Labels of one folder show where its photos are. One that found its photo further off found only a namesake."""

    def folders(claim: StatedPhoto) -> tuple[tuple[str, str], str]:
        called = claim.called.replace("\\", "/").rpartition("/")[0]
        return (str(claim.label_file).rpartition(os.sep)[0], called), str(claim.path).rpartition(os.sep)[0] + os.sep

    fits: dict[tuple[str, str], dict[str, tuple[int, int]]] = defaultdict(dict)
    for claim in claims:
        origin, folder = folders(claim)
        if origin[1] and claim.name is None and folder not in fits[origin]:
            fits[origin][folder] = listing.closeness(claim.path, claim.label_file, claim.called)[1:]
    strays = set()
    for origin, found in fits.items():
        best = max(found.values())
        homes = tuple(folder for folder, fit in found.items() if fit == best)
        strays |= {(origin, folder) for folder, fit in found.items() if fit < best and not folder.startswith(homes)}
    kept = []
    for claim in claims:
        if strays and folders(claim) in strays:
            listing.report_missing(claim.called, claim.label_file)
        else:
            kept.append(claim)
    return kept


def _report_unlabelled(listing: Listing, stated: StatedSet) -> None:
    labelled = {str(photo.path) for photo in stated.photos}
    # One label file speaks only for the folders that its photos are in.
    folders = {photo.path.parent for photo in stated.photos} if listing.file else None
    for path in listing.photos:
        if str(path) not in labelled and (folders is None or path.parent in folders):
            listing.report_unlabelled(path)


def _checked_photos(
    source: _Source, labels: Mapping[str, int], wrong_size: WrongSize | None
) -> Iterator[tuple[str, Photo]]:
    """(split, photo) in order of name. A photo that several files label gets the objects of them all."""
    problems = source.listing.problems
    entries: dict[tuple[str, str, str], list[StatedPhoto]] = defaultdict(list)
    for entry in source.stated.photos:
        entries[entry.name or source.listing.name_of(entry.path), entry.split, str(entry.path)].append(entry)
    for (name, split, _), claims in sorted(entries.items()):
        same_photo = _closest_claims(source.listing, claims)
        first = same_photo[0]
        if any(entry.incomplete for entry in same_photo) and not any(entry.objects for entry in same_photo):
            continue
        if split == UNLISTED:
            problems.warn("Labelled photos that are in no split's list, left out", str(first.path))
            continue
        try:
            header = _stated_header(first) if source.listing.labels_only else read_header(first.path)
        except UserError as error:
            problems.error(UNREADABLE_PHOTOS, f"{error} ({name} in {first.label_file})" if first.name else str(error))
            continue
        objects = [
            pair
            for entry in same_photo
            for pair in zip(entry.objects, upright_boxes(entry, header, wrong_size, problems), strict=True)
        ]
        annotations = clean_annotations(objects, header[:2], labels, problems)
        photo_id = "" if first.id is None else first.id
        yield split, Photo(first.path, header.width, header.height, annotations, photo_id, source.name, name)


def _stated_header(photo: StatedPhoto) -> Header:
    if not all(1 <= side < math.inf for side in photo.size):
        raise UserError(f"{photo.label_file}: {photo.path.name} is missing, and its label states no size")
    return Header(round(photo.size[0]), round(photo.size[1]), orientation=1)


def _closest_claims(listing: Listing, claims: list[StatedPhoto]) -> list[StatedPhoto]:
    """A label whose own photo is gone may have found a namesake elsewhere; its boxes must not land on that one."""
    if len(claims) == 1:
        return claims
    closeness = [listing.closeness(claim.path, claim.label_file, claim.called) for claim in claims]
    for claim in itertools.compress(claims, (own < max(closeness) for own in closeness)):
        listing.report_missing(claim.called, claim.label_file)
    return list(itertools.compress(claims, (own == max(closeness) for own in closeness)))


def _category_ids(classes: Iterable[str], stated: Mapping[str, int]) -> tuple[int, ...]:
    spare = itertools.count(max(stated.values(), default=0) + 1)
    return tuple(stated[name] if name in stated else next(spare) for name in classes)
