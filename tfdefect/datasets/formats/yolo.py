"""YOLO: one text file per photo, with class names in `data.yaml` or `classes.txt`. Polygons become boxes."""

import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from tfdefect.datasets.labels import NO_SPLIT, Box, RawLabels, RawObject, RawPhoto, polygon_box
from tfdefect.datasets.listing import Listing, common_prefix_length, infer_split
from tfdefect.datasets.parsing import read_text, read_yaml
from tfdefect.errors import UserError
from tfdefect.records import Dataset

_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_MAX_FRACTION = 1.5  # a box may overshoot its photo a little; beyond this, the values are pixels


def find(listing: Listing) -> list[Path]:
    if configs := listing.label_files(".yaml", ".yml", containing=rb"(?:\A|[\r\n{,])\W{0,8}names\W{0,2}:"):
        return configs
    lists = [file for file in listing.label_files(".txt", ".names", ".labels") if file.name.lower() in _CLASS_LISTS]
    # A class list alone is not a YOLO data set: labelImg leaves one beside VOC files too.
    return lists if lists and any(map(_label_file, listing.photos)) else []


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    with listing.problems.catch(files[0]):
        if files[0].name.lower() in _CLASS_LISTS:
            class_lists, listed = {file: _read_class_list(file) for file in files}, {}
        elif len(files) > 1:
            raise UserError(f"{files[0]} and {files[1]} both describe a data set; give the path of one of them")
        else:
            config = read_yaml(files[0])
            class_lists, listed = {files[0]: _class_names(config)}, _listed_photos(listing, files[0], config)
        for file in sorted(class_lists, key=lambda file: listing.split_of_folder(file) != "train"):
            raw.class_names += class_lists[file].values()
        raw.photos = _read_photos(listing, class_lists, listed)
    return raw


def _read_photos(
    listing: Listing, class_lists: dict[Path, dict[int, str]], listed: dict[Path, list[str]]
) -> list[RawPhoto]:
    @cache
    def nearest_class_list(folder: str) -> dict[int, str]:
        parts = Path(folder).parts
        nearest = max(class_lists, key=lambda file: (common_prefix_length(file.parts, parts), -len(file.parts)))
        return class_lists[nearest]

    photos, used = [], set()
    for path in dict.fromkeys([*listing.photos, *listed]):
        if file := _label_file(path):
            used.add(str(file))
            with listing.problems.catch(file):
                objects = _read_objects(listing, file, nearest_class_list(str(file).rpartition(os.sep)[0]))
                splits = listed.get(path, [NO_SPLIT]) if listed else [listing.split_of_folder(path)]
                photos += [RawPhoto(path, split, file, objects, relative=True) for split in splits]
        elif not path.is_relative_to(listing.root):
            listing.report_unlabelled(path)

    folders = {file.rpartition(os.sep)[0] for file in used}
    for file in listing.files(".txt"):
        if str(file) in used or file in class_lists or file.name.lower().startswith(("readme", "classes.")):
            continue
        if str(file.parent) in folders or "labels" in listing.name_of(file).lower().split("/"):
            listing.report_missing(f"{file.stem}.*", file)
    return photos


def _label_file(photo: Path) -> Path | None:
    """YOLO's rule: the last `images` folder of the path becomes `labels`; else the label lies beside its photo."""
    stem = str(photo).rpartition(".")[0]
    stems = [stem]
    for images, labels in (("images", "labels"), ("Images", "Labels"), ("JPEGImages", "labels")):
        before, found, after = stem.rpartition(f"{os.sep}{images}{os.sep}")
        if found:
            stems.insert(0, f"{before}{os.sep}{labels}{os.sep}{after}")
    candidates = (Path(stem + suffix) for stem in stems for suffix in (".txt", ".TXT"))
    return next(filter(Path.is_file, candidates), None)


def _read_objects(listing: Listing, file: Path, names: dict[int, str]) -> list[RawObject]:
    objects = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            with listing.problems.catch(file, number):
                label, *values = (float(word.replace(",", ".")) for word in line.split())
                if label not in names:
                    raise ValueError(f"class {label:g} is not among the {len(names)} class names, counted from 0")
                objects.append(RawObject(names[int(label)], _parse_box(values), file, number))
    return objects


def _parse_box(values: list[float]) -> Box:
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"expected a class, then x y width height or a polygon, but found {len(values) + 1} values")
    if (largest := max(values)) > _MAX_FRACTION:
        raise ValueError(f"{largest:g} looks like pixels; YOLO values are fractions of the photo's size, from 0 to 1")
    if len(values) > 4:
        return polygon_box(zip(values[::2], values[1::2], strict=True))
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _read_class_list(file: Path) -> dict[int, str]:
    names = [line.strip() for line in read_text(file).rstrip().splitlines()]
    if "" in names:
        raise UserError(f"{file}:{names.index('') + 1}: an empty line among the class names; remove it or name it")
    return dict(enumerate(names))


def _class_names(config: dict[str, Any]) -> dict[int, str]:
    names = config["names"]
    if isinstance(names, str):
        raise ValueError("`names` must be a list of class names, or a map from numbers to names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    numbered = {int(key): name.strip() for key, name in pairs}
    if int(config.get("nc") or len(numbered)) != len(numbered):
        raise ValueError(f"`nc` is {config['nc']}, but there are {len(numbered)} names")
    if "kpt_shape" in config:
        raise ValueError("these are pose labels; export boxes or polygons")
    return dict(sorted(numbered.items()))


def _listed_photos(listing: Listing, file: Path, config: dict[str, Any]) -> dict[Path, list[str]]:
    """Each photo that the config puts in a split, with its splits. Empty if it names none."""
    entries = {infer_split(key): config[key] for key in ("train", "valid", "val", "test", "all") if config.get(key)}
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
    return listed


def _photos_at(listing: Listing, config_file: Path, base: str, entry: str) -> list[Path]:
    """The photos in the folder, or in the list file, that `entry` names."""
    # Roboflow writes `../train/images` for a folder beside the config.
    options = config_file.parent / base / entry, config_file.parent / re.sub(r"^(\.\./)+", "", entry)
    for option in options[::-1] if entry.startswith("../") and not base else options:
        path = Path(os.path.normpath(option))
        if path.is_dir():
            return Listing(path, listing.problems).photos
        if path.is_file():
            names = filter(None, map(str.strip, read_text(path).splitlines()))
            photos = {name: listing.find_photo(name, path) for name in names}
            for name, photo in photos.items():
                if photo is None:
                    listing.report_missing(name, path)
            return [photo for photo in photos.values() if photo]
    return []


def write(folder: Path, dataset: Dataset) -> dict[str, Path]:
    folder.mkdir(parents=True)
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
