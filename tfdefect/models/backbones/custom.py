"""A user's own backbone, from a `.keras` file."""

from collections.abc import Iterator
from pathlib import Path

import keras

from tfdefect.errors import UserError
from tfdefect.layers.norm import BatchNorm
from tfdefect.models.keras_utils import copy_layer, copy_model, load_keras_file
from tfdefect.ops.anchors import CSTD_STRIDES

ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide", "TrueDivide")
MAX_MOMENTUM = 0.95  # at the 0.999 of some `keras.applications`, batch statistics lag thousands of steps behind


def load_backbone(file: str, size: tuple[int, int]) -> keras.Model:
    """The model in `file` for inputs of `size` (height, width), giving its maps at strides 8, 16 and 32.

    The maps are among its outputs or, if it has just one, those of its last layer at each stride.
    """
    stored, images = load_keras_file(Path(file)), keras.Input((*size, 3), name="backbone_images")
    try:
        model = copy_model(stored, images, _copy_for_training)
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{file} must be a functional or sequential model that can take {size[0]}×{size[1]} RGB images; for "
            f"keras.applications, pass include_top=False. ({str(error).strip().splitlines()[0][:200]})"
        ) from error
    outputs = model.outputs if len(model.outputs) > 1 else [layer.output for layer in model.layers]
    by_size = {tuple(output.shape[1:-1]): output for output in keras.tree.flatten(outputs)}
    maps = []
    for stride in CSTD_STRIDES:
        rows, columns = size[0] // stride, size[1] // stride
        if (rows, columns) not in by_size:
            raise UserError(
                f"{file} has no feature map at stride {stride}: {rows}×{columns} for a {size[0]}×{size[1]} input. "
                "Make the maps at strides 8, 16 and 32 its outputs."
            )
        maps.append(by_size[rows, columns])
    return keras.Model(images, maps, name="backbone")


def takes_raw_pixels(backbone: keras.Model) -> bool:
    """Whether it scales its input before its first kernel, by a layer or as `preprocess_input` does."""
    for operation in _operations(backbone):
        is_arithmetic = not isinstance(operation, keras.Layer) and type(operation).__name__ in ARITHMETIC
        if is_arithmetic or isinstance(operation, keras.layers.Rescaling | keras.layers.Normalization):
            return True
        if hasattr(operation, "kernel"):
            break
    return False


def _operations(model: keras.Model) -> Iterator[keras.Operation]:
    for operation in getattr(model, "operations", model.layers):  # a sequential model has only layers
        yield from _operations(operation) if isinstance(operation, keras.Model) else [operation]


def require_same_backbone(stored: str, given: str) -> None:
    before, now = ([weight.shape for weight in load_keras_file(Path(file)).weights] for file in (stored, given))
    if before != now:
        raise UserError(f"This run cannot resume with another backbone. Leave it out to use the run's own, {stored}.")


def _copy_for_training(layer: keras.Layer) -> keras.Layer:
    if type(layer) is not keras.layers.BatchNormalization:
        return copy_layer(layer)
    return BatchNorm.from_config({**layer.get_config(), "dtype": None, "momentum": min(layer.momentum, MAX_MOMENTUM)})
