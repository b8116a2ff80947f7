"""A trained model as a plain Keras network."""

import os
from pathlib import Path

import keras

import tfdefect.detectors  # noqa: F401 (registers our layers with Keras)
from tfdefect.errors import UserError
from tfdefect.inference.starter import is_starter, starter_detector
from tfdefect.run_folder import RunFolder


def load_network(model: str | os.PathLike[str]) -> keras.Model:
    """The best network of a finished run, or that of `starter`. It gives raw outputs: no decoding, no NMS."""
    run = RunFolder(Path(model))
    if is_starter(run.path):
        return starter_detector().network
    run.require_finished()
    try:
        return keras.saving.load_model(run.best)
    except (ValueError, OSError, KeyError) as error:
        raise UserError(f"{run.best}: damaged, or not a Keras model") from error
