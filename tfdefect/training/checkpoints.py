"""Checkpoints: everything that the rest of a run depends on, in one file that is written whole or not at all."""

import json
import logging
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tfdefect.errors import UserError
from tfdefect.files import remove_partial_files, replacing

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # 1 keyed its arrays by position
MAX_TO_KEEP = 2  # so that a damaged newest one has a fallback


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0  # steps taken, which is also the position in the data
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # a row an epoch
    best_score: float = -1.0
    best_epoch: int = 0
    best_weights: dict[str, np.ndarray] = field(default_factory=dict)  # by path
    stopped_early: bool = False  # by a callback, which finishes the run
    peak_rate: float | None = None  # `train.rate` at the end of the last epoch, if callbacks have changed it


def list_checkpoints(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-*.safetensors"), reverse=True)


def save_checkpoint(folder: Path, variables: Mapping[str, Any], progress: Progress) -> None:
    arrays = {f"state/{key}": np.asarray(variable.numpy()) for key, variable in variables.items()}
    arrays |= {f"best/{key}": weights for key, weights in progress.best_weights.items()}
    text = json.dumps(vars(progress) | {"best_weights": len(progress.best_weights), "format_version": FORMAT_VERSION})
    remove_partial_files(folder)
    with replacing(folder / f"step-{progress.step:09}.safetensors") as partial:
        folder.mkdir(exist_ok=True)
        partial.write_bytes(save(arrays, {"progress": text, "checksum": _checksum(text, arrays)}))
    for old in list_checkpoints(folder)[MAX_TO_KEEP:]:
        old.unlink()


def restore_checkpoint(folder: Path, variables: Mapping[str, Any]) -> Progress:
    """Load the newest sound checkpoint into `variables`. There must be at least one file."""
    damaged = []
    for path in list_checkpoints(folder):
        try:
            arrays, values = read_checkpoint(path)
        except SafetensorError, KeyError, ValueError:
            log.warning("%s is damaged; trying the checkpoint before it.", path)
            damaged.append(path)
            continue
        except OSError as error:  # which may pass, so it is no reason to give up the newest state
            raise UserError(f"{path} could not be read: {error}") from error
        if (version := values.pop("format_version", 1)) > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer tfdefect.")
        state, best = (
            {name.removeprefix(group): array for name, array in arrays.items() if name.startswith(group)}
            for group in ("state/", "best/")
        )
        if version == 1:
            averaged = [key.removeprefix("averaged/") for key in variables if key.startswith("averaged/")]
            state, best = _key_by_path(state, list(variables)), _key_by_path(best, averaged)
        shapes = {key: tuple(variable.shape) for key, variable in variables.items()}
        if differing := shapes.items() ^ {key: array.shape for key, array in state.items()}.items():
            raise UserError(f"{path} is of another network: they differ in {min(differing)[0]}.")
        for key, variable in variables.items():
            variable.assign(state[key])
        for file in damaged:  # or it would count as one of those kept
            file.replace(file.with_suffix(".damaged"))
        values["best_weights"] = best
        return Progress(**values)
    raise UserError(f"Every checkpoint in {folder} is damaged. Remove that folder to train again from the start.")


def _key_by_path(arrays: dict[str, np.ndarray], keys: list[str]) -> dict[str, np.ndarray]:
    """Migrates format 1, whose arrays are numbered in the order that `TrainStep.state` still has."""
    names = {str(index): key for index, key in enumerate(keys)}
    return {names.get(number, number): array for number, array in arrays.items()}


def read_checkpoint(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Its arrays by name, and the fields of `Progress`."""
    with safe_open(path, framework="numpy") as file:
        arrays, header = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    if header["checksum"] != _checksum(header["progress"], arrays):
        raise ValueError("checksum")
    return arrays, json.loads(header["progress"])


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), zlib.crc32(name.encode(), checksum))
    return str(checksum)
