"""One training step: augmentation, assignment, loss, clipped update and weight averaging, at fixed shapes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfdefect.config import Config
from tfdefect.cpu import batch_of_one_is_slow
from tfdefect.detectors import Detector
from tfdefect.models.halving import halve_convolutions
from tfdefect.models.keras_utils import freeze, variable_paths
from tfdefect.ops.xla import compile_function
from tfdefect.pipeline.augment import augment
from tfdefect.pipeline.batch import Batch
from tfdefect.pipeline.loader import cast_all
from tfdefect.training.optimizer import Optimizer
from tfdefect.training.schedule import StepSettings

INITIAL_LOSS_SCALE = 1024.0
LOSS_SCALE_GROWTH = 2 ** (1 / 500)  # each finite step; a non-finite one halves it
SKIP_DECAY = 0.95  # decay of the running share of skipped steps; 14 in a row take it past a half
SEED_STRIDE = 1_000_003  # between the passes of one step


class Sums(NamedTuple):
    """What passes and replicas add up. Dividing only the total by the positives makes any split give one update."""

    gradients: list[tf.Tensor]
    losses: dict[str, tf.Tensor]
    positives: tf.Tensor


class TrainStep:
    """Trains `detector`, and keeps the running average of its weights in the float32 copy `averaged`."""

    def __init__(self, detector: Detector, averaged: keras.Model, config: Config, xla: bool) -> None:
        self.detector, self.averaged, self.config, self.xla = detector, averaged, config, xla
        self.strategy, self._distributed = tf.distribute.get_strategy(), tf.distribute.has_strategy()
        on_gpu = bool(tf.config.list_logical_devices("GPU"))
        self.devices = self.strategy.extended.worker_devices if self._distributed else ("GPU:0" if on_gpu else "CPU:0",)
        self.photos_per_pass = config.train.batch_size // (self.strategy.num_replicas_in_sync * config.train.accumulate)
        halved = self.photos_per_pass == 1 and not (on_gpu or xla) and batch_of_one_is_slow()
        self._network = halve_convolutions(detector.network) if halved else detector.network
        backbone = detector.backbone.trainable_variables
        in_backbone = set(map(id, backbone))
        rest = [variable for variable in detector.network.trainable_variables if id(variable) not in in_backbone]
        self.optimizers = [Optimizer(rest, config.train), Optimizer(backbone, config.train)]
        self.scales_loss = detector.network.compute_dtype == "float16"
        self.loss_scale = tf.Variable(INITIAL_LOSS_SCALE if self.scales_loss else 1.0, trainable=False)
        # Kept on the device, so that the host need not wait for each step.
        self.totals = {name: tf.Variable(0.0, trainable=False) for name in (*detector.loss_names, "updates")}
        self.recently_skipped = tf.Variable(0.0, trainable=False)
        self.rate_scale = tf.Variable(1.0, trainable=False)  # for callbacks; the settings are prefetched too early
        self.phases = {frozen: self._compile(frozen) for frozen in (False, True)}

    @property
    def state(self) -> dict[str, Any]:
        """Every variable that a step reads or writes, by path. Checkpoints of format 1 rely on this order."""
        paths = variable_paths(self.detector.network)
        groups = {
            "network": {paths[id(variable)]: variable for variable in self.detector.network.variables},
            "averaged": self.averaged_weights,
            "optimizer": self.optimizers[0].state(paths),
            "backbone_optimizer": self.optimizers[1].state(paths),
            "step": {"loss_scale": self.loss_scale, "recently_skipped": self.recently_skipped, **self.totals},
        }
        return {f"{name}/{path}": variable for name, group in groups.items() for path, variable in group.items()}

    @property
    def averaged_weights(self) -> dict[str, keras.Variable]:
        paths = variable_paths(self.averaged)
        return {paths[id(variable)]: variable for variable in self.averaged.weights}

    def adapt_loss_scale(self) -> None:
        """Call after restoring `state`, which may have been saved in another precision."""
        if not self.scales_loss or self.loss_scale.numpy() == 1:
            self.loss_scale.assign(INITIAL_LOSS_SCALE if self.scales_loss else 1.0)

    def __call__(self, batch: Batch | Sequence[Batch], settings: StepSettings, frozen: bool = False) -> tf.Tensor:
        """Take a step, and return the whole batch's loss.

        `batch` is this process's share of it: in one piece, or as a piece for each of `devices`.
        """
        count = len(self.devices)
        if isinstance(batch, Batch):
            batch = [_part(batch, index, count) for index in range(count)] if count > 1 else [batch]
        with nullcontext() if self.xla else _sums_in_order():
            return self.phases[frozen](*batch, settings)

    def _compile(self, frozen: bool) -> Callable[..., tf.Tensor]:
        backward, update = partial(self._backward, frozen), partial(self._update, frozen)
        passes = self.config.train.accumulate
        if passes == 1 and not self._distributed:
            return compile_function(lambda batch, settings: update(backward(batch, settings, 0), settings), self.xla)

        # XLA compiles the two halves; what lies between them is left to TensorFlow's own collectives.
        backward, update = compile_function(backward, self.xla), compile_function(update, self.xla)

        def on_replica(batch: Batch, settings: StepSettings) -> tf.Tensor:
            replica = tf.distribute.get_replica_context()
            first = tf.cast(replica.replica_id_in_sync_group, tf.int32) * passes

            def add_pass(index: tf.Tensor, sums: Sums) -> tuple[tf.Tensor, Sums]:
                more = backward(_part(batch, index, passes), settings, first + index)
                return index + 1, tf.nest.map_structure(tf.add, sums, more)

            if passes == 1:
                sums = backward(batch, settings, first)
            else:  # one at a time, so that only one pass's activations are in memory
                start = tf.constant(0), self._zero_sums(frozen)
                _, sums = tf.while_loop(lambda index, _: index < passes, add_pass, start, parallel_iterations=1)
            return update(replica.all_reduce("SUM", sums), settings)

        def step(*inputs: Any) -> tf.Tensor:
            *parts, settings = inputs
            shares = self.strategy.experimental_distribute_values_from_function(
                lambda context: parts[context.replica_id_in_sync_group % len(parts)]
            )
            return self.strategy.experimental_local_results(self.strategy.run(on_replica, (shares, settings)))[0]

        return tf.function(step, autograph=False)

    def _backward(self, frozen: bool, batch: Batch, settings: StepSettings, part: tf.Tensor | int) -> Sums:
        batch, settings = cast_all((batch, settings), tf.int64, tf.int32)  # undoing `prefetch_to`
        seed = settings.seed + tf.stack([SEED_STRIDE * part, 0])
        images, targets = augment(batch, self.config.augment, settings.mosaic, seed)
        with freeze(self.detector.backbone) if frozen else nullcontext():
            outputs = self._network(images, training=True)
        losses, positives = self.detector.losses(outputs, targets, settings.epoch)
        # A user's backbone may have regularizers. The update divides everything by the positives.
        penalties = [tf.cast(penalty, tf.float32) * positives for penalty in self._network.losses]
        # Only to keep float16 gradients in range; it is taken out again below. Otherwise it is 1.
        scale = self.loss_scale / (tf.maximum(positives, 1) if self.scales_loss else 1.0)
        gradients = tf.gradients(
            tf.add_n([*losses.values(), *penalties]) * scale,
            [variable.value for variable in self._trained(frozen)],
            aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE,  # in pairs; see `_sums_in_order`
            unconnected_gradients=tf.UnconnectedGradients.ZERO,
        )
        gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
        return Sums([gradient / scale for gradient in gradients] if self.scales_loss else gradients, losses, positives)

    def _update(self, frozen: bool, sums: Sums, settings: StepSettings) -> tf.Tensor:
        positives = tf.maximum(sums.positives, 1)
        loss = tf.add_n(list(sums.losses.values())) / positives
        norm = tf.linalg.global_norm(sums.gradients) / positives
        finite = tf.math.is_finite(norm) & tf.math.is_finite(loss)
        enabled = tf.cast(finite, tf.float32)
        factor = tf.where(finite, tf.minimum(1.0, self.config.train.clip_norm / norm) / positives, 0.0)
        gradients = (tf.raw_ops.MulNoNan(x=gradient, y=factor) for gradient in sums.gradients)  # 0 even for a NaN
        for optimizer, rate in zip(self._active(frozen), (settings.rate, settings.backbone_rate), strict=False):
            optimizer.apply([next(gradients) for _ in optimizer.variables], rate * self.rate_scale, enabled)

        fraction = (1 - settings.average) * enabled
        for average, weight in zip(self.averaged.weights, self.detector.network.weights, strict=True):
            if self.config.train.average and average.value.dtype.is_floating:
                gap = average.value - weight.value  # the fused kernel saves a pass over the weights
                tf.raw_ops.ResourceApplyGradientDescent(var=average.value.handle, alpha=fraction, delta=gap)
            else:
                average.value.assign(weight.value)
        for name, value in sums.losses.items():
            self.totals[name].assign_add(tf.where(finite, value / positives, 0.0))
        self.totals["updates"].assign_add(enabled)
        self.recently_skipped.assign(SKIP_DECAY * self.recently_skipped + (1 - SKIP_DECAY) * (1 - enabled))
        if self.scales_loss:
            self.loss_scale.assign(self.loss_scale * tf.where(finite, LOSS_SCALE_GROWTH, 0.5))
        return loss

    def _active(self, frozen: bool) -> list[Optimizer]:
        return self.optimizers[:1] if frozen else self.optimizers

    def _trained(self, frozen: bool) -> list[keras.Variable]:
        return [variable for optimizer in self._active(frozen) for variable in optimizer.variables]

    def _zero_sums(self, frozen: bool) -> Sums:
        gradients = [tf.zeros(variable.shape) for variable in self._trained(frozen)]
        return Sums(gradients, dict.fromkeys(self.detector.loss_names, tf.zeros([])), tf.zeros([]))


@contextmanager
def _sums_in_order() -> Iterator[None]:
    """Keep graph optimisation from joining additions into one `AddN`, so that a step on a CPU repeats bit for bit.

    That kernel starts from whichever input is no longer needed elsewhere, which depends on the threads' timing.
    """
    before = tf.config.optimizer.get_experimental_options().get("arithmetic_optimization")
    tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"arithmetic_optimization": before})


def _part(batch: Batch, index: tf.Tensor | int, parts: int) -> Batch:
    """One of `parts` equal slices."""
    return tf.nest.map_structure(lambda values: tf.reshape(values, [parts, -1, *values.shape[1:]])[index], batch)
