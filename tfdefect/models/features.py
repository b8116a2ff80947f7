"""A network that also gives its backbone's coarsest feature map."""

from typing import Any

import keras


def with_features(network: keras.Model) -> keras.Model:
    """Adds the output `features` [B,h,w,C]. It shares its layers with `network`."""
    maps = []

    def call(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        outputs = layer(*args, **kwargs)
        if isinstance(layer, keras.Model):
            maps.extend(keras.tree.flatten(outputs))
        return outputs

    clone = keras.models.clone_model(network, clone_function=lambda layer: layer, call_function=call)
    return keras.Model(clone.input, {**clone.output, "features": min(maps, key=lambda values: values.shape[1])})
