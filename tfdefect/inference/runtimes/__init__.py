"""Ways to run a trained network. Letterboxing and NMS around it are the same for all, in `predictor`."""

from pathlib import Path

from tfdefect.inference.runtimes import litert, onnx, openvino

SAVED_MODEL = "savedmodel"
CONVERTED = {format.name: format for format in (onnx.ONNX, openvino.OPENVINO, litert.LITERT)}
FORMAT_NAMES = (SAVED_MODEL, *CONVERTED)


def outputs_at(format: str, out: Path) -> list[Path]:
    """What an export to `out` creates: `out`, and the weights beside it if it is a file that does not hold them."""
    converted = CONVERTED.get(format)
    if converted and converted.weights_suffix and converted.file_at(out) == out:
        return [out, out.with_suffix(converted.weights_suffix)]
    return [out]
