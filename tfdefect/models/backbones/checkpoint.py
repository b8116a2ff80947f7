"""Finds ImageNet checkpoints and copies them into Keras layers.

A layer is named `<backbone>_<its PyTorch module's path, with underscores for dots>`, so no table of names is needed.
"""

import logging
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import safetensors.numpy

from tfdefect.errors import UserError
from tfdefect.layers.swin import WindowAttention

log = logging.getLogger(__name__)

_FILE = "model.safetensors"

# For each kind of layer, in the order of its Keras weights: the PyTorch name, and the order of axes that Keras wants.
_PARAMETERS: dict[type, dict[str, tuple[int, ...]]] = {
    keras.layers.Conv2D: {"weight": (2, 3, 1, 0), "bias": (0,)},
    keras.layers.DepthwiseConv2D: {"weight": (2, 3, 0, 1)},
    keras.layers.Dense: {"weight": (1, 0), "bias": (0,)},
    keras.layers.LayerNormalization: {"weight": (0,), "bias": (0,)},
    keras.layers.BatchNormalization: {"weight": (0,), "bias": (0,), "running_mean": (0,), "running_var": (0,)},
    WindowAttention: {
        "qkv_weight": (1, 0),
        "qkv_bias": (0,),
        "proj_weight": (1, 0),
        "proj_bias": (0,),
        "relative_position_bias_table": (0, 1),
    },
}


def find_checkpoint(repository: str, weights_folder: Path | None) -> Path:
    """The checkpoint in the user's folder if one is named; otherwise the hub's, downloaded only if not yet cached."""
    model = repository.split("/")[-1]
    advice = (
        f"On a machine that reaches the Hugging Face hub, run `hf download {repository} {_FILE} --local-dir "
        f"FOLDER/{model}`; then set `weights_folder` to a copy of FOLDER. "
        "To start from random weights instead, set `pretrained` to false."
    )
    if weights_folder is not None:
        path = Path(weights_folder) / model / _FILE
        if not path.is_file():
            raise UserError(f"The ImageNet weights are not at {path}. {advice}")
        return path
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, _FILE), str):
        return Path(cached)
    log.info("Downloading the ImageNet weights %s", repository)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _FILE))
    except Exception as error:  # the client lets its HTTP library's errors through, and has changed that library
        raise UserError(f"Could not download the ImageNet weights {repository}: {error}\n{advice}") from error


def load_checkpoint(
    model: keras.Model,
    path: Path,
    prefix: str,
    new_layers: Collection[str] = (),
    derive: Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]] | None = None,
) -> None:
    """Set every weight of `model` outside `new_layers`, or raise. `derive` adds tensors made from the file's own."""
    try:
        checkpoint = safetensors.numpy.load_file(path)
        checkpoint.update(derive(checkpoint) if derive else {})
        tensors = {f"{prefix}_{key.replace('.', '_')}": tensor for key, tensor in checkpoint.items()}
        for layer in model.layers:
            if layer.weights and layer.name not in new_layers:
                _load_layer(layer, tensors)
    except KeyError as error:
        raise UserError(f"{path} does not hold {prefix} weights: it has no tensor for {error}.") from error
    except (safetensors.SafetensorError, ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged or does not hold {prefix} weights: {error}") from error


def _load_layer(layer: keras.Layer, tensors: Mapping[str, np.ndarray]) -> None:
    parameters = next(parameters for cls, parameters in _PARAMETERS.items() if isinstance(layer, cls))
    for weight, (name, axes) in zip(layer.weights, parameters.items(), strict=False):  # a bias may be absent
        weight.assign(tensors[f"{layer.name}_{name}"].transpose(axes))
