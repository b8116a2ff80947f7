"""The processes that train one run together, and what they tell each other between steps."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from tfdefect.errors import UserError
from tfdefect.training.distributed.tf_config import RESTART_ALL, Worker, read_worker

log = logging.getLogger(__name__)

_LOST_WORKER = re.compile(r"collective|coordination|heartbeat|grpc", re.IGNORECASE)


class Cluster:
    """Every worker must make the same calls in the same order. A lone process answers itself."""

    def __init__(self, worker: Worker) -> None:
        self.worker, self.is_single_process = worker, worker.world_size == 1
        self.strategy = (
            tf.distribute.get_strategy() if self.is_single_process else tf.distribute.MultiWorkerMirroredStrategy()
        )
        self._sum = tf.function(
            self._sum_over_workers, input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False
        )

    def any(self, flag: bool) -> bool:
        """Whether `flag` is set on some worker."""
        return flag if self.is_single_process else bool(self._sum([int(flag)])[0])

    @contextmanager
    def synchronized(self) -> Iterator[None]:
        """Work that ends with a UserError when a worker is lost, and that otherwise all workers leave at once."""
        try:
            yield
            self.any(False)  # schedulers end a job when its first worker ends, and the chief has still to export
        except tf.errors.OpError as error:
            if not _LOST_WORKER.search(error.message):
                raise
            raise UserError(f"Another worker has stopped or cannot be reached; see its log. {RESTART_ALL}") from None

    def broadcast(self, message: bytes) -> bytes:
        """The chief's `message`; the others' are ignored."""
        if self.is_single_process:
            return message
        message = message if self.worker.is_chief else b""
        length = int(self._sum([len(message)])[0])
        # As integers, adding the others' zeros changes no bit.
        words = np.frombuffer(message.ljust(length + 8 - length % 8, b"\0"), np.int64)
        return self._sum(words).numpy().tobytes()[:length]

    def broadcast_variables(self, variables: Iterable[Any]) -> None:
        if self.is_single_process:
            return
        for variable in variables:
            own = np.asarray(variable.numpy())
            variable.assign(np.frombuffer(self.broadcast(own.tobytes()), own.dtype).reshape(own.shape))

    def _sum_over_workers(self, values: tf.Tensor) -> tf.Tensor:
        devices = len(self.strategy.extended.worker_devices)

        def on_replica() -> tf.Tensor:
            replica = tf.distribute.get_replica_context()
            contributes = tf.equal(replica.replica_id_in_sync_group % devices, 0)  # one device for each worker
            return replica.all_reduce("SUM", values * tf.cast(contributes, tf.int64))

        return self.strategy.experimental_local_results(self.strategy.run(on_replica))[0]


@cache
def join_cluster() -> Cluster:
    """The cluster of TF_CONFIG, or of this process alone. TensorFlow can join only once, and before its first op."""
    worker = read_worker()
    if worker.world_size == 1:
        return Cluster(worker)
    log.info("This is worker %d of 0 to %d. Waiting for the others.", worker.rank, worker.world_size - 1)
    try:
        return Cluster(worker)
    except (tf.errors.OpError, RuntimeError) as error:
        raise UserError(
            f"The workers of TF_CONFIG could not be joined: {str(error).splitlines()[0]}. Each needs its port free and "
            "the others in reach, and must call train before any other use of TensorFlow."
        ) from None
