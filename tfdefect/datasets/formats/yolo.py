"""YOLO: one text file per photo, with class names in `data.yaml` or `classes.txt`. Polygons become boxes."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from tfdefect.datasets.labels import MAX_FRACTION, NO_SPLIT, RawLabels, RawObject, RawPhoto, numbers
from tfdefect.datasets.listing import Listing, head_matches, infer_split, normalize_name
from tfdefect.datasets.unread import YOLO_LINE, may_have_labels
from tfdefect.errors import UserError
from tfdefect.media.photos import PHOTO_SUFFIXES
from tfdefect.ops.shapes import polygon_box
from tfdefect.parsing import read_text, read_yaml
from tfdefect.records import Dataset

Names = dict[int, str]

_CLASS_LIST = re.compile(r"(?i)(classes|labels)\.txt|.*\.names|_darknet\.labels")
_CONFIG = rb"(?s)(?:\A|[\r\n{,])\W{0,8}names\W{0,2}:|\A(?=.*\bnc\W{0,2}:)(?=.*\b(?:train|val|validation)\W{0,2}:)"
_OTHER_LABELS = re.compile(r"(?i)\.(xml|json)$|(^|/)labels/(?!.*\.(txt|cache|names|jpe?g|png)$)")
_YAML = ".yaml", ".yml"
_IMAGES, _LABELS = (re.compile(rf"(?i)(.*[/\\])({name})(?=[/\\]|$)") for name in ("images|JPEGImages", "labels"))


def find(listing: Listing) -> list[Path]:
    """The config, else the class lists. A list alone is no data set: labelImg leaves one beside VOC files too."""
    if listing.file and listing.file.suffix.lower() in _YAML:
        return listing.label_files(*_YAML, containing=_CONFIG)
    if listing.file and not _CLASS_LIST.fullmatch(listing.file.name):
        return []
    if listing.labels and not any(head_matches(file, YOLO_LINE) for file in listing.label_files(".txt")):
        return []
    configs = [] if listing.file else [file for file in listing.files(*_YAML) if head_matches(file, _CONFIG)]
    if lists := _class_lists(listing):
        _widen(listing, listing.photos)
    return configs or (lists if lists and any(photos for _, photos in _label_files(listing)) else [])


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    with listing.problems.catch(files[0]):
        config = read_yaml(files[0]) if files[0].suffix.lower() in _YAML else {}
        if config and len(files) > 1:
            raise UserError(f"{files[0]} and {files[1]} both describe a data set; give the path of one of them")
        if "kpt_shape" in config:
            raise ValueError("these are pose labels; export boxes or polygons")
        listed = _listed_photos(listing, files[0], config)
        names_for = _class_names(listing, files[0], config)
        used, unread = {}, [file for file in listing.files() if _OTHER_LABELS.search(listing.name_of(file))]
        if listing.labels:  # it may hold only the files that were corrected
            unread += (file for file in listing.files(".txt") if not file.is_relative_to(listing.labels))
        for file, photos in _label_files(listing):
            if not photos and head_matches(file, YOLO_LINE):
                unread.append(file)
            if photos == [] and head_matches(file, YOLO_LINE + rb"|\A\s*\Z"):
                listing.report_missing(f"{file.stem}.*", file)
            if photos and len({normalize_name(path.stem) for path in photos}) > 1:
                raise UserError(f"{file}: could mean {photos[0]} or {photos[-1]}; rename or remove one of them")
            for path in photos or ():
                used[file.parent] = names = names_for(file.parent, path.parent)  # one error for all its files
                with listing.problems.catch(file):
                    objects, name = _read_objects(listing, file, names), listing.name_of(file).rpartition(".")[0]
                    own_splits = map(listing.split_of_folder, (file, path))
                    for split in listed.get(path, [NO_SPLIT]) if listed else [infer_split(*own_splits)]:
                        raw.photos.append(RawPhoto(path, split, file, objects, relative=True, reference=name))
        for _, names in sorted(used.items(), key=lambda item: listing.split_of_folder(item[0] / "file") != "train"):
            raw.class_names += names.values()
        raw.photos += _background(listing, raw.photos, listed, unread)
    return raw


def _label_files(listing: Listing) -> Iterator[tuple[Path, list[Path] | None]]:
    """Each text file with its photos; with None if it is not where labels belong.

    YOLO's rule: a photo's label lies where the last `images` folder of its path becomes `labels`, or beside it.
    """
    places = defaultdict(list)
    for folder in dict.fromkeys(str(path.parent) for path in listing.photos):
        for place in {folder.lower(), _IMAGES.sub(r"\1labels", folder, count=1).lower()}:
            places[place].append(folder)
    is_anywhere = listing.labels or listing.photo_folder
    for file in listing.files(".txt", under=listing.labels):
        folders = places.get(str(file.parent).lower(), ())
        if _CLASS_LIST.fullmatch(file.name) or file == listing.classes:
            continue
        if is_anywhere and not folders:
            name = listing.name_of(file.with_suffix(""))
            yield file, list(filter(None, [listing.find_photo(name, file, listing.split_of_folder(file))]))
        else:
            photos = [path for folder in folders for path in listing.photos_named(file.stem, folder)]
            yield file, photos if folders or _LABELS.match(f"/{listing.name_of(file)}") else None


def _background(
    listing: Listing, labelled: list[RawPhoto], listed: dict[Path, list[str]], unread: list[Path]
) -> Iterator[RawPhoto]:
    """Ultralytics' rule: a photo without a label file has no objects. labelImg's and Darknet's layouts lack it.

    It does not hold in a split without any label, nor for a photo or folder that an `unread` file may belong to.
    """
    done, splits, is_doubtful = {one.path for one in labelled}, {one.split for one in labelled}, may_have_labels(unread)
    folders, images_folder = {path.parent for path in done}, cache(_images_folder)
    trees = set() if listed else set(map(images_folder, folders)) - {None}
    for path in listing.photos:
        if path not in done and (path in listed or images_folder(path.parent) in trees) and not is_doubtful(path):
            if path.parent not in folders and is_doubtful(path.parent):
                continue
            for split in splits.intersection(listed.get(path) or [listing.split_of_folder(path)]):
                listing.problems.warn("Photos without a label file, which YOLO takes for background", str(path))
                yield RawPhoto(path, split, path)


def _images_folder(folder: Path) -> str | None:
    """The `images` folder at or above this one, if a `labels` folder lies beside it."""
    found = _IMAGES.match(str(folder))
    return found[0] if found and any(Path(found[1], name).is_dir() for name in ("labels", "Labels")) else None


def _read_objects(listing: Listing, file: Path, names: Names) -> list[RawObject]:
    objects = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if (line := line.strip()) and not line.startswith("#"):
            with listing.problems.catch(file, number):
                words = line.replace(";", " ").replace(", ", " ").split()
                words = words[0].split(",") if len(words) == 1 else [word.replace(",", ".") for word in words]
                label, *values = numbers(words)
                if label not in names:
                    raise ValueError(f"class {label:g} is not among the {len(names)} class names, counted from 0")
                if len(values) < 4 or len(values) % 2:
                    raise ValueError(f"expected a class, then x y width height or a polygon, not {len(words)} values")
                if (largest := max(values)) > MAX_FRACTION:
                    raise ValueError(f"{largest:g} looks like pixels; YOLO's values are fractions of the photo's size")
                if len(values) == 4:
                    x, y, width, height = values
                    box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
                else:
                    box = polygon_box(zip(values[::2], values[1::2], strict=True))
                objects.append(RawObject(names[int(label)], box, file, number))
    return objects


def _class_names(listing: Listing, config_file: Path, config: dict[str, Any]) -> Callable[..., Names]:
    """From the folders of a label and its photo to the names in the config and in the lists above them."""
    lists = {file: _read_class_list(file) for file in _class_lists(listing)}
    is_named = config and not listing.classes and (config.get("names") or not lists)
    own = {config_file: _config_names(config)} if is_named else {}
    by_folder: dict[Path, dict[Path, Names]] = defaultdict(dict)
    for file, names in lists.items():
        by_folder[file.parent][file] = names

    @cache
    def names_for(*folders: Path) -> Names:
        parents = dict.fromkeys(parent for folder in folders for parent in (folder, *folder.parents))
        above = own | {file: names for parent in parents for file, names in by_folder.get(parent, {}).items()}
        if not above and not listing.classes:
            listing.problems.warn("Label folders without a class list, read with another's", str(folders[0]))
        return _merged(above or lists)

    return names_for


def _class_lists(listing: Listing) -> list[Path]:
    if given := listing.classes or (listing.file and _CLASS_LIST.fullmatch(listing.file.name) and listing.file):
        return [given]
    files = (file for file in listing.files(".txt", ".names", ".labels") if _CLASS_LIST.fullmatch(file.name))
    return [file for file in files if not head_matches(file, YOLO_LINE)]


def _merged(lists: dict[Path, Names]) -> Names:
    """The names in class lists that must agree, though one may be longer."""
    merged: dict[int, tuple[str, Path]] = {}
    for file, names in lists.items():
        for number, name in names.items():
            if (first := merged.setdefault(number, (name, file)))[0] != name:
                cause = f"class {number} is {first[0]!r} in {first[1]}, but {name!r} in {file}"
                raise UserError(f"{cause}; remove one, or name the right one with --classes")
    return {number: name for number, (name, _) in merged.items()}


def _read_class_list(file: Path) -> Names:
    if file.suffix.lower() in _YAML:
        return _config_names(read_yaml(file))
    names = [line.strip() for line in read_text(file).rstrip().splitlines()]
    if names[:1] and names[0].startswith(("{", "[", "<")):
        raise UserError(f"{file}: a class list has one name a line, and nothing else")
    if "" in names:
        raise UserError(f"{file}:{names.index('') + 1}: an empty line among the class names; remove it or name it")
    return dict(enumerate(names))


def _config_names(config: dict[str, Any]) -> Names:
    """Without `names`, those that Ultralytics makes up."""
    count = int(float(config.get("nc") or 0))
    made_up = [f"class_{number}" for number in range(min(count, 1 << 16))]
    if isinstance(names := config.get("names") or made_up, str):
        raise ValueError("`names` must be a list of class names, or a map from numbers to names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    numbered = {int(key): name.strip() for key, name in pairs}
    if count and count != len(numbered):
        raise ValueError(f"`nc` is {count}, but there are {len(numbered)} names")
    return dict(sorted(numbered.items()))


def _listed_photos(listing: Listing, file: Path, config: dict[str, Any]) -> dict[Path, list[str]]:
    """Each photo that the config puts in a split, with its splits. Empty if it names none."""
    keys = "train", "validation", "valid", "val", "test", "all"
    entries = {infer_split(key): config[key] for key in keys if config.get(key)}
    if "train" in entries and entries["train"] == entries.get("val"):  # the usual way to say "no validation split"
        entries["all"] = entries.pop("train")
        del entries["val"]
    listed: dict[Path, list[str]] = defaultdict(list)
    for split, value in entries.items():
        for entry in [value] if isinstance(value, str) else value:
            photos = _photos_at(listing, file, config.get("path", ""), entry.replace("\\", "/"))
            # Exports get renamed and moved, so a folder named after the split is accepted too.
            photos = photos or [path for path in listing.photos if listing.split_of_folder(path) == split]
            if not photos:
                listing.report_missing(f"{split}: {entry}", file)
            for path in photos:
                if split not in listed[path]:
                    listed[path].append(split)
    _widen(listing, listed)
    return listed


def _widen(listing: Listing, photos: Iterable[Path]) -> None:
    """A config may name photos outside the data set's folder, and their labels may lie there anyway."""
    folders = {str(path).rpartition(os.sep)[0] for path in photos}
    folders |= {_IMAGES.sub(rf"\1{name}", folder, count=1) for folder in folders for name in ("labels", "Labels")}
    listing.add_folders(path for path in map(Path, sorted(folders)) if not path.is_relative_to(listing.root))


def _photos_at(listing: Listing, config_file: Path, base: str, entry: str) -> list[Path]:
    """The photos in the folder, or in the list file, that `entry` names."""
    # Roboflow writes `../train/images` for a folder beside the config.
    options = config_file.parent / base / entry, config_file.parent / re.sub(r"^(\.\./)+", "", entry)
    for option in options[::-1] if entry.startswith("../") and not base else options:
        path = Path(os.path.normpath(option))
        if path.is_dir():
            return listing.files(*PHOTO_SUFFIXES, under=path)
        if path.is_file():
            names = filter(None, map(str.strip, read_text(path).splitlines()))
            return [photo.path for name in names if (photo := listing.match(path, "all", name))]
    return []


def write(folder: Path, dataset: Dataset) -> dict[str, Path]:
    for split, photos in dataset.splits.items():
        for kind in ("images", "labels"):
            (folder / split / kind).mkdir(parents=True)
        for photo in photos:
            boxes = photo.annotations.boxes / np.tile([photo.width, photo.height], 2)
            centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
            rows = np.column_stack([photo.annotations.labels, centres, sizes])
            np.savetxt((folder / split / "labels" / photo.name).with_suffix(".txt"), rows, "%d %.8f %.8f %.8f %.8f")
    config: dict[str, object] = {split: f"{split}/images" for split in dataset.splits}
    config["names"] = dict(enumerate(dataset.classes))
    (folder / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), encoding="utf-8")
    return {split: folder / split / "images" for split in dataset.splits}
