"""The fast way to train on this machine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import keras
import tensorflow as tf

from tfdefect.config import Config

# On a CPU, these spend more on conversions than bfloat16 saves.
LIGHT_BACKBONES = ("mobilenetv4", "tiny")


@dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    precision: str
    xla: bool
    kind: str

    def __str__(self) -> str:
        return f"{self.strategy.num_replicas_in_sync} × {self.kind}, {self.precision}, {'XLA' if self.xla else 'graph mode'}"


def choose_devices(config: Config) -> Devices:
    """Every GPU, with XLA and mixed precision; else the CPU in graph mode, where XLA's convolutions are slower."""
    gpus = tf.config.get_visible_devices("GPU")
    precision, xla = config.machine.precision, config.machine.xla
    if precision == "auto":
        precision = _gpu_precision(gpus) if gpus else _cpu_precision(config)
    strategy = tf.distribute.MirroredStrategy() if len(gpus) > 1 else tf.distribute.get_strategy()
    return Devices(strategy, precision, bool(gpus) if xla is None else xla, "GPU" if gpus else "CPU")


@contextmanager
def precision_scope(precision: str) -> Iterator[None]:
    """Layers made in this block compute in `precision`; their weights stay float32."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def _gpu_precision(gpus: list[tf.config.PhysicalDevice]) -> str:
    oldest = min(tf.config.experimental.get_device_details(gpu).get("compute_capability") or (0, 0) for gpu in gpus)
    return "bfloat16" if oldest >= (8, 0) else "float16"


def _cpu_precision(config: Config) -> str:
    cpu = Path("/proc/cpuinfo")
    native = cpu.is_file() and "avx512_bf16" in cpu.read_text()
    return "bfloat16" if native and getattr(config.model, "backbone", None) not in LIGHT_BACKBONES else "float32"
