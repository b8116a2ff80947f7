"""What a run was started with, so that it is never overwritten and resumes only as the same run."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal

import yaml
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from tfdefect.config import Config, read_config
from tfdefect.datasets.prepare import describe_splits
from tfdefect.errors import UserError
from tfdefect.files import write_text
from tfdefect.inference.run_folder import RunFolder
from tfdefect.records import Dataset

LOCK = ".lock"
SHOWN = 5  # differences named in a message


class RunRecord(BaseModel):
    format_version: Literal[1] = 1
    classes: tuple[str, ...]
    data: tuple[str, ...]  # as given to --data; none for the demo scenes


def read_record(run: RunFolder) -> RunRecord:
    try:
        return RunRecord.model_validate_json(run.record.read_bytes())
    except (OSError, ValidationError):
        raise UserError(f"{run.record}: missing, damaged, or written by a newer tfdefect") from None


def unused_folder(preset: str) -> Path:
    """`runs/<preset>`, or the first of `runs/<preset>-2`, `-3`, ... that does not exist."""
    names = (preset if number == 1 else f"{preset}-{number}" for number in count(1))
    return next(path for name in names if not (path := Path("runs", name)).exists())


def refuse_occupied(run: RunFolder, resume: bool) -> None:
    """A new run needs an empty folder, or one that holds only the set-up of a run that never began."""
    if run.record.exists():
        if not resume:
            raise UserError(f"{run.path} already holds a run. Add --resume to continue it, or choose another --out.")
    elif run.path.exists() and not (run.path / LOCK).exists() and any(run.path.iterdir()):
        raise UserError(f"{run.path} is not empty, and is not a run folder. Choose another --out.")


@contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    """Hold the folder against other processes. The system lets go of it however this one ends."""
    run.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run.path / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another process is training in {run.path}.") from None
    try:
        yield
    finally:
        lock.release()


def start_record(run: RunFolder, config: Config, dataset: Dataset, data: Sequence[str]) -> None:
    write_text(run.config, yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True))
    write_text(run.splits, json.dumps(describe_splits(dataset), indent=1))
    write_text(run.record, RunRecord(classes=dataset.classes, data=tuple(data)).model_dump_json(indent=2))


def require_same_run(run: RunFolder, config: Config, dataset: Dataset) -> None:
    """Refuse to resume with other settings or data, and say what differs."""
    before, now = read_config(run.config).flat(), config.flat()
    keys = (
        [key for key in before if not key.startswith("machine.")] if before["preset"] == now["preset"] else ["preset"]
    )
    differences = [f"{key} was {before[key]}, now {now[key]}" for key in keys if before[key] != now[key]]
    differences = differences or _data_differences(json.loads(run.splits.read_bytes()), describe_splits(dataset))
    if differences:
        more = f"; and {len(differences) - SHOWN} more" if len(differences) > SHOWN else ""
        raise UserError(f"{run.path} cannot resume, because {'; '.join(differences[:SHOWN])}{more}.")


def _data_differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    if before["classes"] != now["classes"]:
        return [f"the classes were {before['classes']}, now {now['classes']}"]
    differences = []
    for split in ("train", "val"):
        old, new = ({entry["name"]: entry for entry in side["splits"][split]} for side in (before, now))
        differences += [f"{name} has left the {split} split" for name in old if name not in new]
        differences += [f"{name} is new in the {split} split" for name in new if name not in old]
        differences += [f"{name} or its labels changed" for name in old if old[name] != new.get(name, old[name])]
        if not differences and before["splits"][split] != now["splits"][split]:
            differences.append(f"the {split} photos are in another order")
    return differences
