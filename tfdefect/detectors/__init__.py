"""One object per detector, binding its network, anchors, assigner, losses and decoding."""

import keras

from tfdefect.config import Config, CstdConfig, SsdConfig
from tfdefect.detectors.base import Detector
from tfdefect.detectors.cstd import Cstd
from tfdefect.detectors.ssd import Ssd
from tfdefect.models.cstd import build_cstd
from tfdefect.models.ssd import build_ssd

__all__ = ["Detector", "build_detector"]


def build_detector(config: Config, classes: int, network: keras.Model | None = None) -> Detector:
    """The detector that `config` describes, around `network` or a new one."""
    if isinstance(config, SsdConfig):
        return Ssd(network or build_ssd(classes, config.model), classes, config)
    assert isinstance(config, CstdConfig)
    return Cstd(network or build_cstd(classes, config.model), classes, config)
