"""Label files as text, JSON or XML. Each function raises a UserError that names the file and line."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from tfdefect.datasets.limits import read_bytes
from tfdefect.errors import UserError


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: not valid JSON: {error.msg} (column {error.colno})") from error
    except RecursionError as error:
        raise UserError(f"{path}: JSON nested too deeply") from error
