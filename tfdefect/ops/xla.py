"""Where the fast form of an operation differs inside and outside XLA."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

_TRACING_FOR_XLA = ContextVar("tracing_for_xla", default=False)


def compiling_with_xla() -> bool:
    """Whether we are inside `xla_scope`. TensorFlow has no public way to ask, and either form is correct anywhere."""
    return _TRACING_FOR_XLA.get()


@contextmanager
def xla_scope(jit_compile: bool = True) -> Iterator[None]:
    """Tell the layers that are called in this block that XLA will compile them."""
    token = _TRACING_FOR_XLA.set(jit_compile or compiling_with_xla())
    try:
        yield
    finally:
        _TRACING_FOR_XLA.reset(token)


def compile_function(function: Callable[..., Any], jit_compile: bool, **options: Any) -> Any:
    """A `tf.function` that is traced inside `xla_scope`."""
    traced = xla_scope(jit_compile)(lambda *inputs: function(*inputs))
    return tf.function(traced, jit_compile=jit_compile, autograph=False, **options)


def either(condition: tf.Tensor, if_true: Callable[[], tf.Tensor], if_false: Callable[[], tf.Tensor]) -> tf.Tensor:
    """One of two tensors. A graph computes only that one; XLA fuses both, where a branch would stall a GPU."""
    if compiling_with_xla():
        return tf.where(condition, if_true(), if_false())
    return tf.cond(tf.convert_to_tensor(condition), if_true, if_false)
