"""Telling the user what stopped a run, and what to do about it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from tfdefect.config.sections import TrainSettings
from tfdefect.errors import UserError
from tfdefect.files import NO_ROOM
from tfdefect.run_folder import RunFolder
from tfdefect.training.distributed.tf_config import RESTART_ALL, read_worker

DIVERGENCE_ADVICE = "Start a new run with a lower train.rate, or with machine.precision=float32."

# tf.data passes on a Python exception only as text.
_QUOTED_USER_ERROR = re.compile(rf"\b{UserError.__name__}: (.*)")
# cuDNN and XLA do not always use ResourceExhaustedError.
_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|out of memory|_ALLOC_FAILED", re.IGNORECASE)


def how_to_continue(run: RunFolder) -> str:
    return RESTART_ALL if read_worker().world_size > 1 else f"Continue with: --out {run.path} --resume"


@contextmanager
def explain_failures(run: RunFolder, train: TrainSettings, replicas: int) -> Iterator[None]:
    """Turn those of TensorFlow's failures that are no bugs into UserErrors."""
    try:
        yield
    except MemoryError:
        raise UserError(f"Out of memory. Lower machine.cache_megabytes. {how_to_continue(run)}") from None
    except tf.errors.OpError as error:
        if quoted := _QUOTED_USER_ERROR.search(error.message):
            raise UserError(f"{quoted[1].rstrip('.')}. Put the file right. {how_to_continue(run)}") from None
        if any(words in error.message for words in NO_ROOM):  # such as the compile cache's; its type is that below
            raise UserError(f"{error.message.splitlines()[0]}. Make room there. {how_to_continue(run)}") from None
        if isinstance(error, tf.errors.ResourceExhaustedError) or _OUT_OF_MEMORY.search(error.message):
            raise UserError(_memory_advice(run, train, train.batch_size // replicas)) from None
        raise


def _memory_advice(run: RunFolder, train: TrainSettings, share: int) -> str:
    passes = next((count for count in range(train.accumulate + 1, share + 1) if share % count == 0), None)
    if passes is None:
        return "Out of memory, even with one photo a pass. Start a new run with a smaller model.size or another preset."
    return (
        f"Out of memory with {share // train.accumulate} photos a pass. Add --set train.accumulate={passes}, which "
        f"keeps the batch of {train.batch_size} in less memory. {how_to_continue(run)}"
    )
