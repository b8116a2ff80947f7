"""Numbers as spreadsheets write them: 1234.5, 1234,5, 1,234.5, 1.234,5 or 1 234,5."""

import re
from collections.abc import Iterable

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a little over one, or over a thousand
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ ,.'\u2019\u00a0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The decimal mark that a file's numbers show, or None where they leave it open."""
    cells = list(cells)
    marks = {found[-1] for cell in cells if (found := re.findall("[.,]", cell)) and not _EITHER.fullmatch(cell)}
    if not marks and delimiter == "," and not any("," in cell for cell in cells):
        return "."
    return marks.pop() if len(marks) == 1 else None


def parse_number(cell: str, mark: str | None) -> float:
    """One number of a file whose `decimal_mark` is `mark`."""
    text = cell.replace("\u2212", "-")
    if _EITHER.fullmatch(text):
        if mark is None:
            raise ValueError(
                f"{cell} could have a decimal mark or a thousands separator; "
                "save the file without thousands separators, and with two or four decimals"
            )
        text = text.replace("." if mark == "," else ",", "")
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{cell!r} is not a number") from None
