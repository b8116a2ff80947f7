"""Where the fast form of an operation differs inside and outside XLA."""

from collections.abc import Callable

import tensorflow as tf


def compiling_with_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def either(condition: tf.Tensor, if_true: Callable[[], tf.Tensor], if_false: Callable[[], tf.Tensor]) -> tf.Tensor:
    """One of two tensors. A graph computes only that one; XLA fuses both, where a branch would stall a GPU."""
    if compiling_with_xla():
        return tf.where(condition, if_true(), if_false())
    return tf.cond(tf.convert_to_tensor(condition), if_true, if_false)
