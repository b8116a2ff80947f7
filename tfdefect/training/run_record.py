"""What a run was started with, so that it is never overwritten and resumes only as the same run."""

import json
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ValidationError

from tfdefect.config import Config, parse_config, read_config
from tfdefect.errors import UserError
from tfdefect.files import LOCK, PARTIAL_PREFIX, replacing, write_text
from tfdefect.inference.loading import is_keras_model, load_detector
from tfdefect.inference.starter import is_starter, starter_config, starter_metadata
from tfdefect.run_folder import RunFolder
from tfdefect.storage.downloads import local_model
from tfdefect.storage.filesystem import WRITE_PROBE
from tfdefect.training.checkpoints import list_checkpoints
from tfdefect.urls import is_url

SCENES = "scenes"  # the folder of a run's synthetic photos
SHOWN = 5  # differences named in a message
# These say how the work is carried out or where files are, so they may differ between machines.
MAY_DIFFER = ("machine.", "train.accumulate", "model.weights_folder")


class RunRecord(BaseModel):
    format_version: Literal[1] = 1
    classes: tuple[str, ...]
    data: tuple[str, ...]  # as given to --data; none for the demo scenes


@dataclass(frozen=True)
class Plan:
    """What a run trains on, and how. A resumed run and every worker must follow it."""

    config: Config
    splits: dict[str, Any]  # as `describe_splits` gives them
    data: tuple[str, ...]


def read_record(run: RunFolder) -> RunRecord:
    try:
        return RunRecord.model_validate_json(run.record.read_bytes())
    except OSError, ValidationError:
        raise UserError(f"{run.record}: missing, damaged, or written by a newer tfdefect") from None


def data_of_run(run: RunFolder, advice: str) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The paths and layout of the data that a run trained on. `advice` ends the refusal if it has moved."""
    paths = read_record(run).data or (str(run.path / SCENES),)
    # A name such as "cplid" is no path; the run made the others absolute.
    if missing := [path for path in paths if Path(path).name != path and not is_url(path) and not Path(path).exists()]:
        raise UserError(f"The run's data is no longer at {missing[0]}. {advice}")
    return paths, read_config(run.config).data.layout


def describe_source(source: Path) -> tuple[Config, tuple[str, ...]]:
    """The config and classes of the model that `train.start_from` names."""
    if is_starter(source := local_model(source)):
        return starter_config(), starter_metadata().classes
    if is_keras_model(source):
        detector = load_detector(source)
        return detector.config, detector.metadata.classes
    run = RunFolder(source)
    run.require_finished("train.start_from: ")
    return read_config(run.config), read_record(run).classes


def unused_folder(preset: str) -> Path:
    """`runs/<preset>`, or the first of `runs/<preset>-2`, `-3`, ... that does not exist."""
    names = (preset if number == 1 else f"{preset}-{number}" for number in count(1))
    return next(path for name in names if not (path := Path("runs", name)).exists())


def refuse_occupied(run: RunFolder, resume: bool) -> None:
    if run.path.exists():
        refuse_names(run, {path.name for path in run.path.iterdir()} if run.path.is_dir() else {"a file"}, resume)
    if (
        run.record.exists()
        and (run.best.exists() or run.saved_model.exists())
        and not list_checkpoints(run.checkpoints)
    ):
        raise UserError(f"{run.path} holds a trained model but no checkpoint to resume from. Choose another --out.")


def refuse_names(run: RunFolder, names: set[str], resume: bool) -> None:
    """A new run needs an empty folder, or one whose `names` are only the set-up of a run that never began."""
    if run.record.name in names:
        if not resume:
            raise UserError(f"{run.path} already holds a run. Add --resume to continue it, or choose another --out.")
        return
    names = {name.removeprefix(PARTIAL_PREFIX) for name in names - {WRITE_PROBE}}
    set_up = {LOCK, SCENES, *(path.name for path in (run.config, run.splits, run.backbone, run.record))}
    if names and not (LOCK in names and names <= set_up):
        raise UserError(f"{run.path} is not empty, and is not a run folder. Choose another --out.")


def write_plan(run: RunFolder, plan: Plan) -> None:
    config = plan.config
    if config.backbone_file:
        with replacing(run.backbone) as partial:
            shutil.copyfile(config.backbone_file, partial)
        config = config.with_settings({"model.backbone": run.backbone.name})
    write_text(run.config, yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True))
    write_text(run.splits, json.dumps(plan.splits, indent=1))
    write_text(run.record, RunRecord(classes=plan.splits["classes"], data=plan.data).model_dump_json(indent=2))


def read_plan(run: RunFolder) -> Plan:
    record = read_record(run)  # first, for its format version
    try:
        splits = json.loads(run.splits.read_bytes())
        _data_differences(splits, splits)  # which reads every field that is needed later
    except OSError, ValueError, KeyError, TypeError:
        raise UserError(f"{run.splits}: missing or damaged") from None
    return Plan(read_config(run.config), splits, record.data)


def encode_plan(plan: Plan) -> bytes:
    return json.dumps([plan.config.model_dump(mode="json"), plan.splits, plan.data]).encode()


def decode_plan(message: bytes) -> Plan:
    values, splits, data = json.loads(message)
    return Plan(parse_config(values, "The chief's settings"), splits, tuple(data))


def require_same_plan(first: Plan, second: Plan, refusal: str) -> None:
    """Refuse other settings or data, and say what differs after the words of `refusal`."""
    before, now = first.config.flat(), second.config.flat()
    if first.config.backbone_file and second.config.backbone_file:  # where a file is kept makes no difference
        now["model.backbone"] = before["model.backbone"]
    keys = (
        [key for key in before if not key.startswith(MAY_DIFFER)] if before["preset"] == now["preset"] else ["preset"]
    )
    changed = [f"{key} was {before[key]}, now {now[key]}" for key in keys if before[key] != now[key]]
    # Other data also changes the settings that depend on it, so it is named first.
    differences = _data_differences(first.splits, second.splits) if first.config.data == second.config.data else []
    if differences := differences + changed:
        more = f"; and {len(differences) - SHOWN} more" if len(differences) > SHOWN else ""
        raise UserError(f"{refusal}, because {'; '.join(differences[:SHOWN])}{more}.")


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
