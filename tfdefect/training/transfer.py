"""Starting from another run's weights."""

import logging
from pathlib import Path

import keras

from tfdefect.detectors import Detector
from tfdefect.errors import UserError
from tfdefect.inference.loading import load_network
from tfdefect.models.keras_utils import variable_paths
from tfdefect.training.run_record import describe_source

log = logging.getLogger(__name__)


def transfer_weights(source: Path, detector: Detector) -> None:
    """Copy every weight of the `source` model that fits. The class layers stay new unless the classes are the same."""
    stored, network = load_network(source), detector.network
    paths = variable_paths(stored) | variable_paths(network)
    offered = {paths[id(variable)]: variable for variable in stored.weights}
    same_classes = describe_source(source)[1] == detector.metadata.classes

    def fits(variable: keras.Variable) -> bool:
        path = paths[id(variable)]
        reusable = same_classes or not path.startswith("classes_")
        return reusable and path in offered and offered[path].shape == variable.shape

    if not all(map(fits, detector.backbone.weights)):
        raise UserError(
            f"train.start_from: {source} has another backbone. Use the preset and backbone that it was trained with."
        )
    kept = list(filter(fits, network.weights))
    for variable in kept:
        variable.assign(offered[paths[id(variable)]])
    new = dict.fromkeys(variable.path.split("/")[0] for variable in network.weights if not fits(variable))
    log.info(
        "Kept %d of %d weight tensors from %s. New layers: %s.",
        len(kept), len(network.weights), source, ", ".join(new) or "none",
    )  # fmt: skip
