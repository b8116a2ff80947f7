"""The fast way to train on this machine."""

import logging
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from tfdefect.config import Config
from tfdefect.config.sections import TrainSettings
from tfdefect.cpu import instruction_set, onednn_is_off
from tfdefect.errors import UserError
from tfdefect.nvidia import check_gpus, unused_card_advice, visible_cards
from tfdefect.training.distributed.cluster import join_cluster

log = logging.getLogger(__name__)

MIN_REPLICA_BATCH = 2  # one photo alone has no partner for a mosaic, and gives poor batch statistics


@dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    precision: str
    xla: bool
    kind: str

    def __str__(self) -> str:
        mode = "XLA" if self.xla else "graph mode"
        return f"{self.strategy.num_replicas_in_sync} × {self.kind}, {self.precision}, {mode}"


def choose_devices(config: Config) -> Devices:
    """Every GPU, with XLA and mixed precision; else the CPU in graph mode, where XLA's convolutions are slower."""
    cluster, gpus = join_cluster(), tf.config.get_visible_devices("GPU")
    if not tf.config.list_physical_devices("GPU") and (advice := unused_card_advice()):
        log.warning(advice)
    check_gpus()
    kind = "GPU" if gpus else "CPU"
    precision: str = config.machine.precision
    if precision == "auto":
        precision = _gpu_precision() if gpus else _cpu_precision(config)
    strategy = _local_strategy(config.train, kind) if cluster.is_single_process else cluster.strategy
    require_equal_parts(config.train, strategy.num_replicas_in_sync)
    return Devices(strategy, precision, bool(gpus) if config.machine.xla is None else config.machine.xla, kind)


def usable_devices(train: TrainSettings, available: int) -> int:
    """The most devices that can share a batch equally."""
    parts = {count: divmod(train.batch_size, count * train.accumulate) for count in range(1, available + 1)}
    minimum = MIN_REPLICA_BATCH if train.accumulate == 1 else 1  # whoever accumulates is short of memory
    return max((count for count, (photos, rest) in parts.items() if photos >= minimum and not rest), default=1)


def require_equal_parts(train: TrainSettings, replicas: int) -> None:
    parts = replicas * train.accumulate
    if train.batch_size % parts:
        raise UserError(
            f"train.batch_size={train.batch_size} cannot be cut into equal parts for {replicas} device(s) with "
            f"train.accumulate={train.accumulate}. Make it a multiple of {parts}, or change train.accumulate."
        )


def _local_strategy(train: TrainSettings, kind: str) -> tf.distribute.Strategy:
    names = [device.name for device in tf.config.list_logical_devices(kind)]
    used = usable_devices(train, len(names))
    if used < len(names):
        log.warning(
            "Using %d of %d %ss, the most that can share a batch of %d. train.batch_size=%d would use all.",
            used, len(names), kind, train.batch_size, _batch_for(train, len(names)),
        )  # fmt: skip
    return tf.distribute.MirroredStrategy(names[:used]) if used > 1 else tf.distribute.get_strategy()


def _batch_for(train: TrainSettings, devices: int) -> int:
    parts = devices * train.accumulate
    return parts * max(MIN_REPLICA_BATCH, round(train.batch_size / parts))


def _gpu_precision() -> str:
    oldest = min((capability for _, capability in visible_cards()), default=(0, 0))
    return "bfloat16" if oldest >= (8, 0) else "float16"


def _cpu_precision(config: Config) -> str:
    cpu = Path("/proc/cpuinfo")
    native = cpu.is_file() and "avx512_bf16" in cpu.read_text()
    native = native and instruction_set() == "AVX-512" and not onednn_is_off()  # only oneDNN has the fast kernels
    return "bfloat16" if native and config.has_large_backbone else "float32"
