"""The processes that train one run together, and what they tell each other between steps."""

import logging
import re
from collections.abc import Iterator, Sequence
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

    def __init__(self, place: Worker) -> None:
        self.place, self.alone = place, place.workers == 1
        self.strategy = tf.distribute.get_strategy() if self.alone else tf.distribute.MultiWorkerMirroredStrategy()
        self._sum = tf.function(
            self._sum_over_workers, input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False
        )

    def any(self, flag: bool) -> bool:
        """Whether `flag` is set on some worker."""
        return flag if self.alone else bool(self._sum([int(flag)])[0])

    @contextmanager
    def together(self) -> Iterator[None]:
        """Work that ends with a UserError when a worker is lost, and that otherwise all workers leave at once."""
        try:
            yield
            self.any(False)  # schedulers end a job when its first worker ends, and the chief has still to export
        except tf.errors.OpError as error:
            if not _LOST_WORKER.search(error.message):
                raise
            raise UserError(f"Another worker has stopped or cannot be reached; see its log. {RESTART_ALL}") from None

    def from_chief(self, message: bytes) -> bytes:
        """The chief's `message`; the others' are ignored."""
        if self.alone:
            return message
        message = message if self.place.is_chief else b""
        length = int(self._sum([len(message)])[0])
        # As integers, adding the others' zeros changes no bit.
        words = np.frombuffer(message.ljust(length + 8 - length % 8, b"\0"), np.int64)
        return self._sum(words).numpy().tobytes()[:length]

    def copy_from_chief(self, variables: Sequence[Any]) -> None:
        for variable in () if self.alone else variables:
            own = np.asarray(variable.numpy())
            variable.assign(np.frombuffer(self.from_chief(own.tobytes()), own.dtype).reshape(own.shape))

    def _sum_over_workers(self, values: tf.Tensor) -> tf.Tensor:
        devices = len(self.strategy.extended.worker_devices)

        def on_replica() -> tf.Tensor:
            replica = tf.distribute.get_replica_context()
            speaks = tf.equal(replica.replica_id_in_sync_group % devices, 0)  # one device for each worker
            return replica.all_reduce("SUM", values * tf.cast(speaks, tf.int64))

        return self.strategy.experimental_local_results(self.strategy.run(on_replica))[0]


@cache
def join_cluster() -> Cluster:
    """The team of TF_CONFIG, or of this process alone. TensorFlow can join only once, and before its first op."""
    place = read_worker()
    if place.workers == 1:
        return Cluster(place)
    log.info("This is worker %d of 0 to %d. Waiting for the others.", place.worker, place.workers - 1)
    try:
        return Cluster(place)
    except (tf.errors.OpError, RuntimeError) as error:
        raise UserError(
            f"The workers of TF_CONFIG could not be joined: {str(error).splitlines()[0]}. Each needs its port free and "
            "the others in reach, and must call train before any other use of TensorFlow."
        ) from None
