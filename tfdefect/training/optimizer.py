"""AdamW and Nesterov SGD, as updates that a tensor can switch off.

Keras's optimisers skip a step with a branch, which XLA and tf.distribute do not allow together, and their SGD has
no coupled L2. These run on each replica's own copy of the variables, given gradients that are already summed.
"""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from tfdefect.config.sections import TrainSettings

ADAM_BETA_2 = 0.999
ADAM_EPSILON = 1e-8
SLOTS = ("momentum", "velocity")  # SGD has only the first


class Optimizer:
    """Updates one group of variables. Only kernels decay: not norms, biases or position tables."""

    def __init__(self, variables: Sequence[keras.Variable], settings: TrainSettings) -> None:
        self.variables, self.settings = variables, settings
        slots = 2 if settings.optimizer == "adamw" else 1
        self._slots = [[tf.Variable(tf.zeros(v.shape), trainable=False) for _ in range(slots)] for v in variables]
        self._iterations = tf.Variable(0.0, trainable=False)

    def state(self, paths: Mapping[int, str]) -> dict[str, tf.Variable]:
        """Its own variables by name, given the path for the `id` of each that it updates."""
        state = {"iterations": self._iterations}
        for variable, slots in zip(self.variables, self._slots, strict=True):
            state |= {f"{paths[id(variable)]}/{name}": slot for name, slot in zip(SLOTS, slots, strict=False)}
        return state

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, enabled: tf.Tensor) -> None:
        """Where `enabled` is 0 rather than 1, and the gradients are finite, nothing changes by a single bit."""
        rate, decay = rate * enabled, self.settings.weight_decay
        momentum = tf.where(enabled > 0, self.settings.momentum, 1.0)
        beta_2 = tf.where(enabled > 0, ADAM_BETA_2, 1.0)
        updates = tf.maximum(self._iterations.assign_add(enabled), 1)
        adam_rate = rate * tf.sqrt(1 - ADAM_BETA_2**updates) / (1 - self.settings.momentum**updates)
        kept = 1 - rate * decay
        epsilon, zero = tf.constant(ADAM_EPSILON), tf.zeros([])  # once, as each constant lengthens the tracing
        for variable, gradient, slots in zip(self.variables, gradients, self._slots, strict=True):
            weight, decays = variable.value, variable.name.endswith("kernel")
            if self.settings.optimizer == "adamw":
                if decays:
                    weight.assign(weight * kept)
                # The bias correction is already in the rate, so the two powers are 0.
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.handle, m=slots[0].handle, v=slots[1].handle, grad=gradient, lr=adam_rate,
                    beta1=momentum, beta2=beta_2, epsilon=epsilon, beta1_power=zero, beta2_power=zero,
                )  # fmt: skip
            else:
                gradient = rate * (gradient + decay * weight if decays else gradient)
                tf.raw_ops.ResourceApplyMomentum(
                    var=weight.handle, accum=slots[0].handle, grad=gradient, lr=enabled, momentum=momentum,
                    use_nesterov=True,
                )  # fmt: skip
