"""Files as text, JSON, YAML or XML. Each function raises a UserError that names the file and line."""

import json
from pathlib import Path
from typing import Any

import yaml
from lxml import etree

from tfdefect.errors import UserError
from tfdefect.limits import MAX_LABEL_BYTES, MAX_YAML_BYTES, read_bytes

type Element = etree._Element
_XML_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "", "unspecified"), False
)


def read_text(path: Path, limit: int = MAX_LABEL_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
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


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so a class named `no` or `007` keeps its name."""
    try:
        return yaml.load(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error


def read_xml(path: Path) -> Element | None:
    """The root element, or None for an empty file. Entities, which can expand without bound, are refused."""
    if not (content := read_bytes(path)).strip():
        return None
    try:
        root = etree.fromstring(content, _XML_PARSER)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path}:{error.lineno}: not valid XML: {error.msg}") from error
    if (declarations := root.getroottree().docinfo.internalDTD) is not None and declarations.entities():
        raise UserError(f"{path}: declares XML entities, which are never expanded; remove its DOCTYPE")
    return root


def parse_flag(text: str) -> bool:
    if (flag := _FLAGS.get(text.strip().lower())) is None:
        raise ValueError(f"{text!r} is neither 0 nor 1")
    return flag
