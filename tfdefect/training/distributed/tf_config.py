"""This process's rank among several machines, as TF_CONFIG gives it. Nothing here imports TensorFlow."""

import os
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from tfdefect.errors import UserError

EXAMPLE = '{"cluster": {"worker": ["host-a:2222", "host-b:2222"]}, "task": {"type": "worker", "index": 0}}'
RESTART_ALL = "To continue, start every worker again with --resume added."

TaskType = Literal["chief", "worker"]


class Worker(NamedTuple):
    rank: int = 0
    world_size: int = 1

    @property
    def is_chief(self) -> bool:
        """Whether this is the one process that validates, and writes the run folder."""
        return self.rank == 0


class _Task(BaseModel):
    type: TaskType = "worker"
    index: Annotated[int, Field(ge=0)] = 0


class _TfConfig(BaseModel):
    cluster: dict[TaskType, list[Annotated[str, Field(pattern=r"^.+:\d+$")]]] = {}
    task: _Task | None = None


def read_worker() -> Worker:
    try:
        given = _TfConfig.model_validate_json(os.environ.get("TF_CONFIG") or "{}")
    except ValidationError as error:
        first = error.errors()[0]
        raise _refusal(f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()) from None
    chiefs, addresses = given.cluster.get("chief", []), [name for job in given.cluster.values() for name in job]
    if len(addresses) < 2:
        return Worker()
    if len(chiefs) > 1 or len(set(addresses)) < len(addresses):
        raise _refusal("it has two chiefs, or one address twice")
    if given.task is None or given.task.index >= len(given.cluster.get(given.task.type, [])):
        raise _refusal("its task is not one of its cluster")
    return Worker(given.task.index + (len(chiefs) if given.task.type == "worker" else 0), len(addresses))


def _refusal(reason: str) -> UserError:
    return UserError(f"TF_CONFIG cannot be used: {reason}. It should look like {EXAMPLE}")
