"""Self-contained HTML pages: they load nothing, and every value is escaped."""

from __future__ import annotations

import base64
import io
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from tfdefect.evaluation.summary import percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_page(path: Path, template: str, **values: object) -> Path:
    """Fill a template from `reports/templates`. One that extends `base.html` needs `title` and may take `notes`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _environment().get_template(template).stream(**values).dump(str(path), encoding="utf-8", errors="replace")
    return path


def picture_uri(pixels: np.ndarray, quality: int = 85) -> str:
    """A uint8 RGB picture [H,W,3] as a JPEG `data:` URI."""
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=quality)
    return _data_uri("image/jpeg", encoded.getvalue())


def figure_uri(figure: Figure) -> str:
    """A Matplotlib figure as an SVG `data:` URI. Its text stays text, so the browser's fonts cover any script."""
    import warnings

    import matplotlib

    encoded = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tfdefect"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(encoded, format="svg", metadata={"Date": None, "Creator": None})
    return _data_uri("image/svg+xml", encoded.getvalue())


def plot_text(text: str) -> str:
    """A user's text as a Matplotlib label: `$` would start a formula, and a leading `_` would hide a legend entry."""
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode('ascii')}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("tfdefect.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    return environment
