"""Running tasks on Ray. It schedules them, replaces lost workers and tries again; nothing else here imports it."""

import logging
import math
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from tfdefect.errors import StorageError, UserError
from tfdefect.flight.season.flights import Flight
from tfdefect.flight.season.tasks import Task
from tfdefect.startup import claim_process, muted

log = logging.getLogger(__name__)

LOCAL = "local"
MAX_RETRIES = 5  # of a task that raises. After a lost worker, Ray tries again without a limit.
CPUS_PER_GPU = 4  # by default, for decoding
_THREAD_COUNTS = "PYTHON_CPU_COUNT", "OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "OPENCV_FOR_THREADS_NUM"


@dataclass(frozen=True)
class Resources:
    """Of one worker."""

    cpus: int = 1
    gpus: float = 0

    def count_workers(self) -> int:
        """Those for which the cluster has room now."""
        room = (
            min(node.get("CPU", 0) // self.cpus, int(node.get("GPU", 0) / self.gpus) if self.gpus else math.inf)
            for node in _nodes()
        )
        return int(sum(room))


def choose_resources(cpus: int | None, gpus: float | None, can_use_gpu: bool) -> Resources:
    """By default a worker for each GPU if there are any, and else for each core."""
    with_gpus = [node for node in _nodes() if node.get("GPU")]
    if gpus is None:
        gpus = float(can_use_gpu and bool(with_gpus))
    if cpus is None:
        shares = [int(node.get("CPU", 0) / node["GPU"] * gpus) for node in with_gpus]
        cpus = max(1, min([CPUS_PER_GPU, *shares])) if gpus else 1
    return Resources(cpus, gpus)


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Join the cluster at `address`, or start one on this machine. A program that has joined one already keeps it."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # its core reports an ordinary pool of actors as an error
    if address == LOCAL:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, keeps its ports on loopback
    import ray
    from ray._private.node import Node

    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            options = {"include_dashboard": False} if address == LOCAL else {}
            # Without a dashboard this server only gathers usage reports. With those off, it would still send one
            # to say so, and ask three clouds' metadata services where it is running.
            try:
                with patch.object(Node, "start_api_server"), muted():
                    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise UserError(f"Ray at {address} could not be used: {str(error).strip().splitlines()[0]}") from None
        yield


def check_address(address: str) -> None:
    """Refuse at once what Ray would refuse late, or wait many minutes for."""
    if address in (LOCAL, "auto"):
        return
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or "/" in address or "@" in address:
        raise UserError("--ray takes local, auto, or the head's HOST:PORT. Run the command on one of Ray's nodes.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise UserError(f"No Ray head answers at {address}: {error}") from None


def run_tasks(task: Task, flights: Sequence[Flight], resources: Resources, max_failures: int = 0) -> Iterator[Flight]:
    """What `task` gives for each, in any order. Up to `max_failures` may fail every attempt, and give nothing."""
    if not flights:
        return
    import ray.data

    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.retried_map_errors, context.max_map_retries, context.max_errored_blocks = True, MAX_RETRIES, max_failures
    environment = dict.fromkeys(_THREAD_COUNTS, str(resources.cpus))
    environment |= {} if resources.gpus else {"CUDA_VISIBLE_DEVICES": ""}
    initial_size = max(1, min(resources.count_workers(), len(flights)))
    with ray.data.DataContext.current(context), _quiet("ray.data"):
        rows = ray.data.from_items([flight._asdict() for flight in flights], override_num_blocks=len(flights)).flat_map(
            _Worker,
            fn_constructor_args=(task,),
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=initial_size, max_size=len(flights)),
            num_cpus=resources.cpus,
            num_gpus=resources.gpus,
            runtime_env={"env_vars": environment},
        )
        try:
            for row in rows.iter_rows():
                if refusal := row["refusal"]:
                    raise UserError(refusal)
                yield Flight(*(row[field] for field in Flight._fields))
        except ray.exceptions.RayError as error:
            cause = str(getattr(error, "cause", None) or error).strip().splitlines()
            raise UserError(f"Ray gave up: {cause[-1]} Run the same command to continue.") from None


class _Worker:
    def __init__(self, task: Task) -> None:
        self._task, self._has_reach = task, False
        claim_process()

    def __call__(self, row: dict[str, Any]) -> list[dict[str, Any]]:
        """What another attempt would not mend comes back as a row, to end the job with its message."""
        flight = Flight(*(row[field] for field in Flight._fields))
        try:
            if not self._has_reach:
                self._task.require_reach()
                self._has_reach = True
            return [result._asdict() | {"refusal": ""} for result in self._task(flight)]
        except UserError as error:
            if isinstance(error, StorageError) and self._has_reach:
                raise
            return [flight._asdict() | {"refusal": str(error)}]


def _nodes() -> list[dict[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """Keep a library's messages off the console. Its own log files still get them."""
    logger = logging.getLogger(name)
    handlers = {handler: handler.level for handler in logger.handlers if isinstance(handler, logging.StreamHandler)}
    for handler in handlers:
        handler.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for handler, level in handlers.items():
            handler.setLevel(level)
