"""The export formats, and the optional packages that write and run them."""

import os
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Literal

from tfdefect.errors import UserError

Precision = Literal["float32", "float16", "int8"]

METADATA_KEY = "tfdefect"  # under which each file holds the model's `Metadata`, as JSON

# These packages report their use to their makers unless told otherwise before they are imported.
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1"}


@dataclass(frozen=True)
class Format:
    name: str  # on the command line, and of its extra
    title: str
    suffix: str
    modules: tuple[str, ...]  # needed to write it in float32 and run it

    @property
    def installed(self) -> bool:
        return all(map(find_spec, self.modules))

    def require(self, module: str) -> ModuleType:
        """Import one of this format's packages, with telemetry off."""
        os.environ.update(_NO_TELEMETRY)
        try:
            return import_module(module)
        except ImportError as error:
            raise UserError(
                f"{self.title} needs the package {module.partition('.')[0]} ({error}). "
                f'In the tfdefect folder, run: pip install ".[{self.name}]"'
            ) from None

    def file_at(self, path: Path) -> Path:
        """The model file of an export at `path`, which is that file itself or a folder for it."""
        return path if path.suffix == self.suffix else path / f"model{self.suffix}"


OPENVINO = Format("openvino", "OpenVINO", ".xml", ("openvino",))
ONNX = Format("onnx", "ONNX Runtime", ".onnx", ("onnxruntime", "onnx", "tf2onnx"))
LITERT = Format("litert", "LiteRT", ".tflite", ("ai_edge_litert",))
CONVERTED = {format.name: format for format in (ONNX, OPENVINO, LITERT)}
SAVED_MODEL = "savedmodel"
FORMAT_NAMES = (SAVED_MODEL, *CONVERTED)


def outputs_at(format: str, out: Path) -> list[Path]:
    """What an export to `out` creates: `out`, and for OpenVINO's `.xml` file the weights beside it."""
    has_weights_beside = format == OPENVINO.name and OPENVINO.file_at(out) == out
    return [out, out.with_suffix(".bin")] if has_weights_beside else [out]
