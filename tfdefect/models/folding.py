"""Folding batch norms into the convolutions before them, for inference."""

from collections import Counter

import keras
import numpy as np

from tfdefect.layers.norm import BatchNorm


def fold_batch_norms(model: keras.Model) -> keras.Model:
    """A functional model that predicts the same with fewer operations. It shares its other layers with `model`."""
    operations = getattr(model, "operations", model.layers)  # a sequential model has only layers
    readers = Counter(map(id, keras.tree.flatten([[operation.input for operation in operations], model.outputs])))
    norms = {id(layer.input): layer for layer in model.layers if _is_plain_norm(layer)}
    replacements = {}
    for layer in model.layers:
        if isinstance(layer, keras.Function | keras.Sequential):
            replacements[layer.name] = fold_batch_norms(layer)
        elif _is_plain_convolution(layer) and readers[id(layer.output)] == 1 and (norm := norms.get(id(layer.output))):
            replacements[layer.name] = _folded(layer, norm)
            replacements[norm.name] = keras.layers.Identity(name=norm.name)
    return keras.models.clone_model(model, clone_function=lambda layer: replacements.get(layer.name, layer))


def _is_plain_norm(layer: keras.Layer) -> bool:
    return isinstance(layer, BatchNorm) and layer.scale and layer.center and layer.axis in (-1, 3)


def _is_plain_convolution(layer: keras.Layer) -> bool:
    convolves = isinstance(layer, keras.layers.Conv2D | keras.layers.DepthwiseConv2D)
    return convolves and not layer.use_bias and layer.activation is keras.activations.linear


def _folded(convolution: keras.Layer, norm: BatchNorm) -> keras.Layer:
    (kernel,), (gamma, beta, mean, variance) = convolution.get_weights(), norm.get_weights()
    scale = gamma / np.sqrt(variance + norm.epsilon)
    depthwise = isinstance(convolution, keras.layers.DepthwiseConv2D)  # its outputs span the kernel's last two axes
    folded = type(convolution).from_config({**convolution.get_config(), "use_bias": True})
    folded.build(convolution.input.shape)
    folded.set_weights([kernel * (scale.reshape(kernel.shape[2:]) if depthwise else scale), beta - mean * scale])
    return folded
