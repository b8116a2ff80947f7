"""Self-contained HTML pages: they load nothing, and every value is escaped."""

import base64
import io
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from tfdefect.evaluation.summary import percent

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters["percent"] = percent
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def write_page(path: Path, template: str, **values: object) -> Path:
    """Fill a template from `reports/templates`. One that extends `base.html` needs `title` and may take `notes`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _TEMPLATES.get_template(template).stream(**values).dump(str(path), encoding="utf-8", errors="replace")
    return path


def image_uri(pixels: np.ndarray) -> str:
    """A uint8 RGB image [H,W,3] as a JPEG `data:` URI."""
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=85)
    return data_uri("image/jpeg", encoded.getvalue())


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode('ascii')}"
