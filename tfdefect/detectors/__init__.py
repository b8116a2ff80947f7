"""Detectors: Keras models that bind a network to its anchors, assigner, losses and decoding."""

from pkgutil import resolve_name

import keras

from tfdefect.config import FAMILIES, Config
from tfdefect.detectors.base import Detector
from tfdefect.metadata import Metadata, default_metadata

__all__ = ["Detector", "build_detector"]

for _config_class in FAMILIES.values():  # so that Keras knows every class when it loads a file
    keras.saving.register_keras_serializable("tfdefect")(resolve_name(_config_class.detector_class))


def build_detector(
    config: Config, num_classes: int, network: keras.Model | None = None, metadata: Metadata | None = None
) -> Detector:
    """The detector that `config` describes. `tfdefect.create_detector` also fits the config to your data.

    Args:
        config: A preset, with `model.size` set unless there is a `network`.
        num_classes: K, without background.
        network: One from `build_cstd` or `build_ssd`, to use instead of a new one.
        metadata: Class names, thresholds and so on. By default the classes are named "0", "1", ...

    Returns:
        A `Detector`, not yet compiled.

    Example:
        >>> detector = build_detector(tfdefect.preset("cstd-lite").with_settings({"model.size": 320}), 2)
    """
    detector_class = resolve_name(config.detector_class)
    network = network or detector_class.build_network(num_classes, config.model)
    if metadata is None:
        config = config.with_settings({"model.size": network.input_shape[1:3]})
        names = [str(label) for label in range(num_classes)]
        metadata = default_metadata(config, names)
    return detector_class(network, config, metadata)
