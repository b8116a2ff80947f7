"""What each training step is given, waiting on the device that will use it."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfdefect.pipeline.batch import Batch
from tfdefect.pipeline.loader import prefetch_to, training_batches, without_autotuning
from tfdefect.pipeline.views import Views
from tfdefect.training.distributed.tf_config import Worker
from tfdefect.training.schedule import Schedule, StepSettings


def step_inputs(
    views: Views, schedule: Schedule, first_step: int, devices: Sequence[str], worker: Worker
) -> Iterator[tuple[tuple[Batch, ...], StepSettings]]:
    """From `first_step` on: a piece of the batch for each of this worker's `devices`, and the step's settings.

    A copy to a GPU waits for the work queued there. Made by the loop itself, even a scalar's would keep it from
    queueing the next step in time, so the settings are prefetched too.
    """
    train, count = schedule.config.train, len(devices)
    parts = range(worker.rank * count, (worker.rank + 1) * count)
    datasets = [
        training_batches(views, train.batch_size, train.seed, first_step, part, worker.world_size * count)
        for part in parts
    ]
    datasets.append(_settings(schedule, first_step))
    if tuple(devices) != ("CPU:0",):
        datasets = list(map(prefetch_to, (*devices, devices[0]), datasets, strict=True))
    *batches, settings = map(iter, datasets)
    return zip(zip(*batches, strict=False), settings, strict=False)


def _settings(schedule: Schedule, first_step: int) -> tf.data.Dataset:
    example = [np.asarray(value) for value in schedule.at(0)]

    def at(step: tf.Tensor) -> StepSettings:
        values = tf.numpy_function(lambda number: schedule.at(int(number)), [step], [each.dtype for each in example])
        return StepSettings(*[tf.ensure_shape(value, each.shape) for value, each in zip(values, example, strict=True)])

    return without_autotuning(tf.data.Dataset.range(first_step, schedule.steps).map(at))
