"""CSV with one row per box, as TensorFlow tutorials, Roboflow, makesense.ai and spreadsheets write it."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from tfdefect.datasets.labels import MAX_FRACTION, ROTATION_FIELDS, RawLabels, RawObject, RawPhoto, refuse_rotation
from tfdefect.datasets.listing import Listing, infer_split
from tfdefect.errors import UserError
from tfdefect.parsing import parse_flag, read_text

# Headings are compared in lower case, without spaces, punctuation or a unit in brackets.
_COLUMN_ALIASES = {
    "filename": ("filename", "file", "photo", "image", "imagename", "imagepath", "filepath", "path", "imageid"),
    "class": ("class", "classname", "label", "labelname", "category", "name"),
    "xmin": ("xmin", "x1", "left", "bboxx"),
    "ymin": ("ymin", "y1", "top", "bboxy"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "box_width": ("bboxwidth", "boxwidth"),
    "box_height": ("bboxheight", "boxheight"),
    "width": ("imagewidth", "width"),
    "height": ("imageheight", "height"),
    "split": ("split", "subset", "set"),
    "difficult": ("difficult",),
    "ignore": ("ignore",),
    "crowd": ("iscrowd",),
    "rotation": ROTATION_FIELDS,
}
_XYXY, _XYWH = ("xmin", "ymin", "xmax", "ymax"), ("xmin", "ymin", "box_width", "box_height")
_MAX_TITLE_ROWS = 50
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a little over one, or over a thousand
_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([ ,.'\u2019\u00a0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")


def find(listing: Listing) -> list[Path]:
    if listing.file:
        return listing.label_files(".csv", ".tsv")
    return listing.label_files(".csv", ".tsv", containing=rb"(?i)\b(x[ _.-]?min|x[ _]?1|left|bbox[ _]?x)(?![a-z0-9])")


def read(listing: Listing, files: list[Path]) -> RawLabels:
    raw = RawLabels()
    for file in files:
        with listing.problems.catch(file):
            raw.photos += _read_file(listing, file)
    return raw


def _read_file(listing: Listing, file: Path) -> list[RawPhoto]:
    text = read_text(file)
    delimiter, headings, header_line = _find_header(file, text)
    columns = _columns(headings)
    rows = {}
    for line, cells in _rows(file, text, delimiter):
        if line > header_line and any(cells) and cells != headings:
            with listing.problems.catch(file, line):
                if any(cells[len(headings) :]):
                    advice = f"quote those that hold {delimiter!r}"
                    raise ValueError(f"{len(cells)} values under {len(headings)} headings; {advice}")
                rows[line] = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}

    box_columns = _XYXY if "xmax" in columns else _XYWH
    mark = _decimal_mark([row[name] for row in rows.values() for name in box_columns], delimiter)
    photos: dict[tuple[str, str], RawPhoto | None] = {}
    file_split = listing.split_of_file(file)
    for line, row in rows.items():
        with listing.problems.catch(file, line, row["filename"]):
            if not (name := row["filename"]):
                raise ValueError("the row names no photo")
            split = _parse_split(row["split"]) if row.get("split") else file_split
            if (key := (unicodedata.normalize("NFKC", name).replace("\\", "/"), split)) not in photos:
                # A split column says nothing about the photo's folder.
                folder_split = split if split != file_split and listing.find_photo(name, file, split) else file_split
                photos[key] = photo = listing.match(file, folder_split, name, line=line)
                if photo:
                    width, height = (_parse_number(row.get(side) or "0", mark) for side in ("width", "height"))
                    photo.split, photo.size = split, (width, height)
            if (photo := photos[key]) and any(row[column] for column in (*box_columns, "class")):
                refuse_rotation(row)
                x0, y0, x1, y1 = (_parse_number(row[column], mark) for column in box_columns)
                box = (x0, y0, x1, y1) if box_columns is _XYXY else (x0, y0, x0 + x1, y0 + y1)
                flags = {flag: parse_flag(row.get(flag, "")) for flag in ("difficult", "ignore", "crowd")}
                photo.objects.append(RawObject(row["class"], box, file, line, any(flags.values()), flags["crowd"]))

    found = [photo for photo in photos.values() if photo]
    relative = all(max(item.box) <= MAX_FRACTION for photo in found for item in photo.objects)
    for photo in found:
        photo.relative = relative
    return found


def _parse_split(value: str) -> str:
    if (split := infer_split(value)) == "all" and value.lower() != "all":
        raise ValueError(f"{value!r} is not a split; write train, val or test, or leave it empty")
    return split


def _find_header(file: Path, text: str) -> tuple[str, list[str], int]:
    """The delimiter, headings and line of the first row that names every column needed."""
    start = "\n".join(text[: 1 << 16].splitlines()[:_MAX_TITLE_ROWS])
    for delimiter in ",;\t|":
        for line, cells in itertools.islice(_rows(file, start, delimiter), _MAX_TITLE_ROWS):
            columns = _columns(cells).keys()
            if columns >= {"filename", "class"} and (columns >= {*_XYXY} or columns >= {*_XYWH}):
                return delimiter, cells, line
    raise UserError(f"{file}: found no header row with the columns filename, class, {', '.join(_XYXY)}")


def _columns(headings: list[str]) -> dict[str, int]:
    normalized = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.lower()) for heading in headings]
    found = {
        name: [normalized.index(alias) for alias in aliases if alias in normalized]
        for name, aliases in _COLUMN_ALIASES.items()
    }
    return {name: indices[0] for name, indices in found.items() if indices}


def _rows(file: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UserError(f"{file}:{reader.line_num}: {error}") from error


def _decimal_mark(cells: list[str], delimiter: str) -> str | None:
    """The decimal mark of a file's numbers, or None if it is ambiguous."""
    marks = {
        found[-1] for cell in cells if (found := re.findall("[.,]", cell)) and not _AMBIGUOUS_NUMBER.fullmatch(cell)
    }
    if not marks and delimiter == "," and not any("," in cell for cell in cells):
        return "."
    return marks.pop() if len(marks) == 1 else None


def _parse_number(cell: str, mark: str | None) -> float:
    """Parse 1234.5, 1234,5, 1,234.5, 1.234,5 or 1 234,5. `mark` is the file's decimal mark."""
    text = cell.replace("\u2212", "-")
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        if mark is None:
            raise ValueError(
                f"{cell} could have a decimal mark or a thousands separator; "
                "save the file without thousands separators, and with two or four decimals"
            )
        text = text.replace("." if mark == "," else ",", "")
    elif grouped := _GROUPED_NUMBER.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{cell!r} is not a number") from None
