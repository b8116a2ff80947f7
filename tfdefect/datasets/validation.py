"""From what label files say to labelled photos: each label on its own photo, in agreement with any other."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tfdefect.datasets.boxes import (
    Frame,
    WrongSize,
    clean_annotations,
    contradicts_its_size,
    frame_of,
    to_upright_pixels,
)
from tfdefect.datasets.labels import NO_SPLIT, RawLabels, RawObject, RawPhoto
from tfdefect.datasets.listing import Listing
from tfdefect.datasets.problems import UNKNOWN_FRAME, UNREADABLE_PHOTOS, Problems
from tfdefect.errors import UserError
from tfdefect.media.photos import Header, read_header
from tfdefect.ops.shapes import Box
from tfdefect.records import Photo

_MAX_COMPARED = 20  # label files of one photo


def drop_wrong_folder_matches(listing: Listing, entries: list[RawPhoto]) -> list[RawPhoto]:
    """Drop labels that matched a photo by name only, in a worse folder than the labels beside them did."""

    def folders(entry: RawPhoto) -> tuple[tuple[str, str], str]:
        """((the label's folder, the folder that it refers to), the folder where the photo was found)."""
        named = entry.reference.replace("\\", "/").rpartition("/")[0]
        return (str(entry.label_file).rpartition(os.sep)[0], named), str(entry.path).rpartition(os.sep)[0] + os.sep

    scores: dict[tuple[str, str], dict[str, tuple[int, int]]] = defaultdict(dict)
    for entry in entries:
        origin, folder = folders(entry)
        if origin[1] and entry.name is None and folder not in scores[origin]:
            scores[origin][folder] = listing.match_score(entry.path, entry.label_file, entry.reference)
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


def validated_photos(
    listing: Listing, raw: RawLabels, label_of: Mapping[str, int], exif: Frame | None, wrong_size: WrongSize | None
) -> Iterator[tuple[str, Photo]]:
    """(split, photo) in order of name. A photo that several files label gets the objects of them all."""
    problems, photos = listing.problems, list(_with_headers(listing, raw))
    # One tool made the labels, so those that show its frame speak for the others.
    shown = {frame_of(entry, header) for _, entries, header in photos for entry in entries} - {None}
    if not exif and "ignored" in shown:
        for entry in (one for _, entries, header in photos for one in entries if contradicts_its_size(one, header)):
            problems.error(
                "Labels that disagree about EXIF rotation; say what the tool did with --exif", str(entry.path)
            )
    usual = shown.pop() if len(shown) == 1 else None
    for name, entries, header in photos:
        first, objects, known = entries[0], list[tuple[RawObject, Box]](), len(problems)
        for entry in (entry for entry in entries if entry.objects):
            if not (frame := exif or frame_of(entry, header) or usual) and header.orientation != 1:
                problems.warn(UNKNOWN_FRAME, str(entry.path))
            objects += zip(entry.objects, to_upright_pixels(entry, header, frame, wrong_size, problems), strict=True)
        annotations = clean_annotations(objects, name, header[:2], label_of, problems)
        if not len(annotations) and any(entry.incomplete or entry.objects for entry in entries):
            problems.warn("Photos without a box whose labels were not all read, left out", str(first.path))
        else:
            photo_id = "" if first.id is None else first.id
            yield first.split, Photo(first.path, header.width, header.height, annotations, photo_id, name=name)
        problems.attach(known, first.path, (box for _, box in objects))


def _with_headers(listing: Listing, raw: RawLabels) -> Iterator[tuple[str, list[RawPhoto], Header]]:
    by_photo: dict[tuple[str, str, str], list[RawPhoto]] = defaultdict(list)
    covered, photo_folders = defaultdict(set, raw.declared), {os.path.split(path)[0] for path in listing.photos}
    for entry in raw.photos:
        by_photo[entry.name or listing.name_of(entry.path), entry.split, str(entry.path)].append(entry)
        covered[entry.scope].update(item.class_name for item in entry.objects)
    for (name, split, _), entries in sorted(by_photo.items()):
        if len(entries) > 1:
            entries = _keep_matched(listing, entries, _mean_this_photo(listing, entries, photo_folders))
            _refuse_disagreement(entries, covered, listing.problems)
        first = entries[0]
        if split == NO_SPLIT:
            listing.problems.warn("Labelled photos that are in no split's list, left out", str(first.path))
            continue
        try:
            yield name, entries, _header_from_label(first) if listing.labels_only else read_header(first.path)
        except UserError as error:
            listing.problems.error(UNREADABLE_PHOTOS, f"{error}{f' ({name} in {first.label_file})' * bool(first.name)}")


def _mean_this_photo(listing: Listing, entries: list[RawPhoto], photo_folders: set[str]) -> list[bool]:
    """A label whose own photo is missing may have matched this one: by a stale name, or from another flight."""
    photo = entries[0].path
    ranks = [listing.match_score(photo, one.label_file, one.reference)[0] for one in entries]
    best = {one.label_file: rank for rank, one in sorted(zip(ranks, entries, strict=True), key=lambda pair: pair[0])}
    flags = [
        rank == best[one.label_file]
        and photo in listing.photos_named(one.reference)
        and (str(one.label_file.parent) not in photo_folders or photo.is_relative_to(one.label_file.parent))
        for rank, one in zip(ranks, entries, strict=True)
    ]
    return flags if any(flags) else [True] * len(entries)


def _refuse_disagreement(entries: list[RawPhoto], covered: Mapping[str, set[str]], problems: Problems) -> None:
    """Two exports may each label their own classes. Where both cover a class, merging would undo a correction."""
    for first, second in itertools.combinations(entries[:_MAX_COMPARED], 2):
        ours, theirs = ({(item.class_name, item.box, item.ignore) for item in one.objects} for one in (first, second))
        for name in sorted({name for name, *_ in ours ^ theirs}):
            if all(name in (covered[one.scope] or [name]) for one in (first, second)):
                detail = f"{first.label_file} and {second.label_file}: the {name!r} boxes of {first.path.name} differ"
                problems.error("Label files that disagree; remove one, or name the right one with --labels", detail)


def _header_from_label(photo: RawPhoto) -> Header:
    if not all(1 <= side < math.inf for side in photo.size):
        raise UserError(f"{photo.label_file}: {photo.path.name} is missing, and its label states no size")
    return Header(round(photo.size[0]), round(photo.size[1]), orientation=1)
