"""Loading, walking and copying Keras models."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import keras

from tfdefect.errors import UserError


def load_keras_file(path: Path, compile: bool = False) -> keras.Model:
    """In Keras's safe mode, which runs no code from the file."""
    if not path.is_file():
        raise UserError(f"{path}: not found")
    try:
        return keras.saving.load_model(path, compile=compile, safe_mode=True)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except Exception as error:  # from zipfile, HDF5, JSON, or any layer's `from_config`
        cause = str(error).rpartition("Exception encountered: ")[2].partition(". ")[0][:300]
        raise UserError(f"{path}: damaged, or not a Keras model that can be loaded safely ({cause})") from error


def named_layers(model: keras.Model) -> Iterator[tuple[str, keras.Layer]]:
    """Each layer with its path. A nested model is followed by its own layers."""
    for layer in model.layers:
        yield layer.name, layer
        if isinstance(layer, keras.Model):
            yield from ((f"{layer.name}/{path}", inner) for path, inner in named_layers(layer))


def variable_paths(model: keras.Model) -> dict[int, str]:
    """A unique path for the `id` of each variable. Unlike `Variable.path`, it includes the nested models' names."""
    paths, uses = {}, Counter[str]()
    for prefix, layer in reversed(list(named_layers(model))):  # inner layers first, as a model has their variables too
        for variable in layer.variables:
            if id(variable) not in paths:
                # A seed generator's path lacks its layer's name, and has a number that differs between processes.
                path = f"{prefix}/{variable.path.partition(f'{layer.name}/')[2] or variable.name}"
                paths[id(variable)] = f"{path}:{uses[path]}" if uses[path] else path
                uses[path] += 1
    return paths


@contextmanager
def precision_scope(precision: str) -> Iterator[None]:
    """Layers made in this block compute in `precision`; their weights stay float32."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


@contextmanager
def freeze(model: keras.Model) -> Iterator[None]:
    """In this block `model` holds its batch statistics. Afterwards, each layer is as trainable as it was."""
    before = [(layer, layer.trainable) for layer in (model, *dict(named_layers(model)).values())]
    model.trainable = False
    try:
        yield
    finally:
        for layer, trainable in before:
            layer.trainable = trainable


def copy_layer(layer: keras.Layer) -> keras.Layer:
    """A new layer that follows the current dtype policy."""
    return type(layer).from_config({key: value for key, value in layer.get_config().items() if key != "dtype"})


def copy_model(
    model: keras.Model,
    inputs: keras.KerasTensor | None = None,
    copy: Callable[[keras.Layer], keras.Layer] = copy_layer,
) -> keras.Model:
    """A functional model with new layers and the same weights, optionally on other `inputs`."""

    def copy_nested(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, keras.Sequential):  # without its stated input shape, which Keras could not load again
            return keras.Sequential(list(map(copy_nested, layer.layers)), name=layer.name)
        return keras.models.clone_model(layer, None, copy_nested) if isinstance(layer, keras.Function) else copy(layer)

    if inputs is not None and isinstance(model, keras.Function):
        inputs = keras.tree.pack_sequence_as(model.input, [inputs])
    clone = keras.models.clone_model(model, inputs, copy_nested)
    clone.set_weights(model.get_weights())
    for _, layer in named_layers(clone):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # it computes with copies of its weights
    return clone


def in_float32(model: keras.Model) -> keras.Model:
    """`model` itself, or a copy if it was built for mixed precision, which no export takes."""
    if all(layer.compute_dtype == "float32" for _, layer in named_layers(model)):
        return model
    with precision_scope("float32"):
        return copy_model(model)
