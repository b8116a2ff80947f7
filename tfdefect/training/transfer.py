"""Starting from another run's weights."""

import logging
from collections.abc import Sequence
from pathlib import Path

import keras

from tfdefect.errors import UserError
from tfdefect.inference.networks import load_network
from tfdefect.training.run_record import describe_source

log = logging.getLogger(__name__)


def transfer_weights(source: Path, network: keras.Model, backbone: keras.Model, classes: Sequence[str]) -> None:
    """Copy every weight of the `source` run that fits. The class layers stay new unless the classes are the same."""
    offered = {variable.path: variable for variable in load_network(source).weights}
    same_classes = describe_source(source)[1] == tuple(classes)

    def fits(variable: keras.Variable) -> bool:
        reusable = same_classes or not variable.path.startswith("classes_")
        return reusable and variable.path in offered and offered[variable.path].shape == variable.shape

    if not all(map(fits, backbone.weights)):
        raise UserError(f"train.start_from: {source} has another backbone. Use the preset that it was trained with.")
    kept = list(filter(fits, network.weights))
    for variable in kept:
        variable.assign(offered[variable.path])
    new = dict.fromkeys(variable.path.split("/")[0] for variable in network.weights if not fits(variable))
    log.info(
        "Kept %d of %d weight tensors from %s. New layers: %s.",
        len(kept), len(network.weights), source, ", ".join(new) or "none",
    )  # fmt: skip
