"""SavedModels of untrained presets whose outputs still depend on the photo, so that a wrong export shows."""

import keras
import numpy as np

from tfdefect.config import preset
from tfdefect.datasets.demo import CLASS_NAMES
from tfdefect.detectors import build_detector
from tfdefect.exporting.saved_model import write_saved_model
from tfdefect.metadata import Metadata


def noise_photo(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)


def small_config(name):
    """The preset at a small input size."""
    size = (300, 300) if name.startswith("ssd") else (64, 96)
    return preset(name).with_settings({"model.pretrained": False, "model.size": size})


def write_untrained(config, path):
    """Writes the SavedModel, and returns its metadata."""
    keras.utils.set_random_seed(0)
    is_ssd, size = config.family == "ssd", config.model.size
    detector = build_detector(config, len(CLASS_NAMES))
    random = np.random.default_rng(0)
    # Fresh batch norms are the identity, which would hide a wrong folding, and fresh heads give near-equal scores.
    for weight in detector.network.weights:
        if weight.name in ("moving_variance", "gamma"):
            weight.assign(random.uniform(0.8, 1.25, weight.shape))
        elif weight.name in ("moving_mean", "beta", "position_bias"):
            weight.assign(random.normal(0, 0.1, weight.shape))
        elif weight.name == "kernel" and not is_ssd:
            depthwise = weight.path.split("/")[-2].endswith(("dw_start_conv", "dw_mid_conv"))
            fan_in = np.prod(weight.shape[: 2 if depthwise else -1])
            weight.assign(random.standard_normal(weight.shape, np.float32) * np.sqrt(1.3 / fan_in))
    metadata = Metadata(
        preset=config.preset,
        classes=(*CLASS_NAMES[:-1], 'döner "<&>"'),
        category_ids=(1, 2, 3, 7),
        defect_classes=CLASS_NAMES[1:-1],
        thresholds=(0.1, 0.2, 0.3, 0.4),
        size=size,
        stretch=is_ssd,
        scale=1.0,
        **config.detect.model_dump(include={"score_floor", "nms_iou", "max_detections", "vote"}),
    )
    write_saved_model(detector, metadata, noise_photo(size), path)
    return metadata
