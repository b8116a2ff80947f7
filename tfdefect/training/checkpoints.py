"""Checkpoints: everything that the rest of a run depends on, in one file that is written whole or not at all."""

import json
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tfdefect.errors import UserError
from tfdefect.files import remove_partial_files, replacing

log = logging.getLogger(__name__)

KEPT = 2  # so that a damaged newest one has a fallback


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0  # steps taken, which is also the position in the data
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # a row an epoch
    best_score: float = -1.0
    best_epoch: int = 0
    best_weights: list[np.ndarray] = field(default_factory=list)


def list_checkpoints(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-*.safetensors"), reverse=True)


def save_checkpoint(folder: Path, variables: Sequence[Any], progress: Progress) -> None:
    arrays = {f"state/{index}": np.asarray(variable.numpy()) for index, variable in enumerate(variables)}
    arrays |= {f"best/{index}": weights for index, weights in enumerate(progress.best_weights)}
    text = json.dumps(vars(progress) | {"best_weights": len(progress.best_weights)})
    remove_partial_files(folder)
    with replacing(folder / f"step-{progress.step:09}.safetensors") as partial:
        folder.mkdir(exist_ok=True)
        partial.write_bytes(save(arrays, {"progress": text, "checksum": _checksum(text, arrays)}))
    for old in list_checkpoints(folder)[KEPT:]:
        old.unlink()


def restore_checkpoint(folder: Path, variables: Sequence[Any]) -> Progress:
    """Load the newest sound checkpoint into `variables`. There must be at least one file."""
    damaged = []
    for path in list_checkpoints(folder):
        try:
            arrays, values = read_checkpoint(path)
        except (SafetensorError, KeyError, ValueError):
            log.warning("%s is damaged; trying the checkpoint before it.", path)
            damaged.append(path)
            continue
        except OSError as error:  # which may pass, so it is no reason to give up the newest state
            raise UserError(f"{path} could not be read: {error}") from error
        best = [arrays.pop(f"best/{index}") for index in range(values.pop("best_weights"))]
        state = [arrays[f"state/{index}"] for index in range(len(arrays))]
        if [array.shape for array in state] != [tuple(variable.shape) for variable in variables]:
            raise UserError(f"{path} is of another network: it comes from another run, or another version of tfdefect.")
        for variable, array in zip(variables, state, strict=True):
            variable.assign(array)
        for unsound in damaged:  # or it would count as one of those kept
            unsound.replace(unsound.with_suffix(".damaged"))
        return Progress(**values, best_weights=best)
    raise UserError(f"Every checkpoint in {folder} is damaged. Remove that folder to train again from the start.")


def read_checkpoint(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Its arrays by name, and the fields of `Progress`."""
    with safe_open(path, framework="numpy") as file:
        arrays, notes = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    if notes["checksum"] != _checksum(notes["progress"], arrays):
        raise ValueError("checksum")
    return arrays, json.loads(notes["progress"])


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), zlib.crc32(name.encode(), checksum))
    return str(checksum)
